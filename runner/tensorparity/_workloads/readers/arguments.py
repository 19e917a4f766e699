"""A spec's arguments, from the user's file and --set. What each one is follows from the spec's own cases."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorparity._backends.process.backend import dtypes_of
from tensorparity._workloads.readers import arrays
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import listed
from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import instances

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Parameter:
    example: Any  # a value that is not None
    optional: bool
    typed: bool  # an array, or a dict of them, in the case's dtype
    choices: list[str]  # of a string
    default: Any


class Signature:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.dtypes = sorted(dtypes_of(spec), key=lambda dtype: (dtype != "float32", dtype != "int64"))
        seen = [(i.dtype, i.arguments(0)) for i in instances(spec) if i.case.kind == "value"]
        defaults = {name: parameter.default for name, parameter in inspect.signature(spec.inputs).parameters.items()}
        self.parameters: dict[str, Parameter] = {}
        for name in dict.fromkeys(name for _, arguments in seen for name in arguments):
            values = [(dtype, arguments[name]) for dtype, arguments in seen if arguments.get(name) is not None]
            example, default = values[0][1] if values else None, defaults.get(name)
            self.parameters[name] = Parameter(
                example,
                optional=len(values) < len(seen),
                typed=bool(values) and all(_dtype(value) == dtype for dtype, value in values),
                choices=sorted({value for _, value in values if isinstance(value, str)}),
                # A size that the cases happen to use is no default.
                default=default
                if type(default) is type(example) and (type(default) is not int or not default)
                else None,
            )

    def gather(self, stored: Mapping[str, Array], assignments: Sequence[str], warn: Callable[[str], None]) -> Arguments:
        """Every argument, with arrays still in the dtypes that they came in."""
        given: Arguments = {}
        for key, array in stored.items():
            name, inner = [*re.split(r"[./]", key, maxsplit=1), ""][:2]
            if inner and name in self.parameters and isinstance(self.parameters[name].example, dict):
                given.setdefault(name, {})[inner] = array
            elif key in self.parameters:
                given[key] = self._from_array(key, array)
        for assignment in assignments:
            name, equals, text = assignment.partition("=")
            if not equals:
                raise UsageError(f"--set takes NAME=VALUE, not {assignment!r}. For example: --set eps=1e-5")
            if name not in self.parameters:
                raise UsageError(f"{self.spec.name} has no argument {name!r}. {suggestion(name, self.parameters)}")
            given[name] = self._from_text(name, text)

        absent = [name for name in self.parameters if name not in given]
        unused = [key for key in stored if re.split(r"[./]", key)[0] not in given]
        if missing := [n for n in absent if not self.parameters[n].optional and self.parameters[n].default is None]:
            raise UsageError(
                f"{self.spec.name} needs {listed(missing, 12)}, and got {listed([*stored, *given], 12) or 'nothing'}. "
                f"Use --inputs with arrays of these names, or --set NAME=VALUE. It takes: {', '.join(self.parameters)}."
            )
        for key in unused:  # with a misspelt h0, the check would silently be of another call
            if (hint := suggestion(key, absent)).endswith("?"):
                raise UsageError(
                    f"{self.spec.name} has no argument {key!r}. {hint} Rename it in the file, or remove it."
                )
        if unused:
            warn(f"{self.spec.name} takes no {listed(unused)}, so the check leaves that out.")
        assumed = {name: self.parameters[name].default for name in absent}
        if assumed:
            warn(f"Not given, so taken as: {', '.join(f'{name}={value}' for name, value in assumed.items())}.")
        return {name: {**assumed, **given}[name] for name in self.parameters}

    def own_dtype(self, arguments: Arguments) -> str:
        """That of the first array which follows the case's dtype, or else the nearest that the spec has."""
        found = next(
            (_dtype(value) for n, value in arguments.items() if self.parameters[n].typed and value is not None), None
        )
        alike = [dtype for dtype in self.dtypes if (dtype in FLOATS) == (found in FLOATS)]
        return found if found in self.dtypes else (alike or self.dtypes)[0]

    def in_dtype(self, arguments: Arguments, dtype: str) -> Arguments:
        def convert(name: str, value: Any, parameter: Parameter) -> Any:
            if isinstance(value, dict):
                return {key: convert(key, item, parameter) for key, item in value.items()}
            if isinstance(value, np.ndarray):
                return arrays.converted(
                    name, value, dtype if parameter.typed else _dtype(parameter.example) or value.dtype.name
                )
            return value

        return {name: convert(name, value, self.parameters[name]) for name, value in arguments.items()}

    def converted(self, before: Arguments, after: Arguments) -> list[str]:
        """The arguments that follow the case's dtype, and came in another."""
        typed = (name for name, parameter in self.parameters.items() if parameter.typed)
        return [f"{name} from {_dtype(before[name])}" for name in typed if _dtype(before[name]) != _dtype(after[name])]

    def _from_array(self, name: str, array: Array) -> Any:
        example = self.parameters[name].example
        if isinstance(example, np.ndarray) or example is None:
            return array
        if isinstance(example, list) and array.ndim == 1:
            return self._from_text(name, json.dumps(array.tolist()))
        if array.size != 1 or isinstance(example, dict):
            raise UsageError(
                f"{name} must be {_kind(example, name)}, and the file has an array of shape {list(array.shape)}."
            )
        return self._from_text(name, str(array.item()))

    def _from_text(self, name: str, text: str) -> Any:
        parameter = self.parameters[name]
        if parameter.optional and text.lower() in ("none", "null"):
            return None
        if parameter.choices and text not in parameter.choices and self.spec.domain:
            raise UsageError(f"Unknown {name} {text!r}. {suggestion(text, parameter.choices)}")
        try:
            return _parse(text, parameter.example)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise UsageError(f"{name} must be {_kind(parameter.example, name)}, not {text!r}.") from None


def _parse(text: str, example: Any) -> Any:
    if isinstance(example, bool):
        return _TRUTHS[text.strip().lower()]
    if isinstance(example, int):
        number = int(text.removesuffix(".0"))
        return int(np.int64(number))
    if isinstance(example, float | str):
        return type(example)(text)
    if isinstance(example, list) and isinstance(example[0], str) and not text.startswith("["):
        return [text]
    items = json.loads(text if text.lstrip().startswith("[") else f"[{text}]")
    if isinstance(example, list) and all(type(item) is type(example[0]) for item in items):
        return items
    if isinstance(example, np.ndarray) and (array := np.array(items)).dtype.kind in "biuf":
        return array
    raise ValueError


def _kind(example: Any, name: str) -> str:
    kinds = {bool: "true or false", int: "a whole number", float: "a number", str: "one word"}
    return {**kinds, dict: f"arrays named {name}/NAME in the file"}.get(type(example), "a list, such as [3, 1, 2]")


def _dtype(value: Any) -> str | None:
    return next((array.dtype.name for array in _arrays(value)), None)


def _arrays(value: Any) -> Iterator[Array]:
    yield from (
        item for item in (value.values() if isinstance(value, dict) else [value]) if isinstance(item, np.ndarray)
    )
