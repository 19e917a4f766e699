"""The numbers and choices that a model holds outside its weights: attributes, defaults, globals and literals."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType
from typing import Any, Callable, NamedTuple

from . import rewriting
from .weight_mistakes import constant


class Setting(NamedTuple):
    layer: str
    offer: dict[str, Any]
    own: Any
    other: Any  # None where a number is to be fitted
    put: Callable[[Any], None]


def of(model: Any) -> list[Setting]:
    """In the same order on every call."""
    found = []
    for layer, part in model.parts():
        held = _in_function(part) if isinstance(part, FunctionType) else _in(getattr(part, "__dict__", {}))
        for label, own, put in held:
            if isinstance(own, float) and math.isfinite(own):
                found.append(Setting(layer, {**constant(label, own), "key": [label, own]}, own, None, put))
            for word, other in model.choices.get(label, {}).items():
                if other is not own and other != own:
                    found.append(Setting(layer, _choice(label, own, word), own, other, put))
        if isinstance(part, FunctionType):
            code = part.__code__
            for offer, number, text in rewriting.offers(code, code.co_filename):
                found.append(Setting(layer, offer, code, None, partial(_rewrite, part, code, number, text)))
    return found


def _rewrite(function: FunctionType, code: CodeType, number: int, text: str, value: Any) -> None:
    """`value` is the size that stands for an empty text, or the function's own code to put back."""
    function.__code__ = code if value is code else rewriting.rewritten(code, number, text or str(value))


def _choice(label: str, own: Any, word: str) -> dict[str, Any]:
    """A word with a hyphen is an id by itself."""
    setting = label.replace("_", " ")
    words = {"choice": word, "what": word, "setting": setting, "right": f"the source's {setting}"}
    key = [label, word, getattr(own, "__name__", "")]
    return {"key": key, "name": word if "-" in word else "{choice}-{setting}", "words": words}


def _in(holder: dict[str, Any], names: Any = None) -> Iterator[tuple[str, Any, Callable[[Any], None]]]:
    for name in [name for name in (holder if names is None else names) if name in holder]:
        yield name, holder[name], partial(holder.__setitem__, name)


def _in_function(function: FunctionType) -> Iterator[tuple[str, Any, Callable[[Any], None]]]:
    def replaced(values: Any, number: int, value: Any) -> tuple[Any, ...]:
        return (*values[:number], value, *values[number + 1 :])

    def put_default(number: int, value: Any) -> None:
        function.__defaults__ = replaced(function.__defaults__, number, value)

    def put_literal(number: int, value: Any) -> None:
        function.__code__ = function.__code__.replace(co_consts=replaced(function.__code__.co_consts, number, value))

    code, defaults = function.__code__, function.__defaults__ or ()
    names = inspect.getargs(code).args[code.co_argcount - len(defaults) :]
    for number, (name, value) in enumerate(zip(names, defaults)):
        yield name, value, partial(put_default, number)
    yield from _in(function.__kwdefaults__ or {})
    yield from _in(function.__globals__, code.co_names)
    for number, value in enumerate(code.co_consts):
        yield "constant", value, partial(put_literal, number)
