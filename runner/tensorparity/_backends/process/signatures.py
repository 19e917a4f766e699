"""Whether a backend's functions have the names and the parameters that specs call them with."""

import difflib
import re
from collections.abc import Iterator, Mapping
from functools import cache
from inspect import Parameter, Signature

import msgspec

from tensorparity._backends.process.answer import Answer
from tensorparity._backends.process.hello import OPTIONAL_FUNCTIONS, Hello
from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import instances

_BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


@cache
def required(spec: Spec) -> list[str]:
    """The arguments that every case passes."""
    return [name for name in next(instances(spec)).arguments(0) if name not in spec.optional]


def definition(spec: Spec) -> str:
    return f"def {spec.name}({', '.join([*required(spec), *(f'{name}=None' for name in spec.optional)])})"


def signature(hello: Hello, function: str) -> Signature:
    return Signature(
        [
            Parameter(name, getattr(Parameter, kind), default=None if optional else Parameter.empty)
            for name, kind, optional in hello.parameters[function]
        ]
    )


def refusal(hello: Hello, function: str, spec: Spec) -> str | None:
    """Why a function cannot take the spec's arguments."""
    if function not in hello.parameters:
        return "its parameters are not known"
    try:
        signature(hello, function).bind(**dict.fromkeys(required(spec)))
    except TypeError as error:
        return str(error)
    return None


def without_namesakes(hello: Hello, specs: Mapping[str, Spec]) -> Hello:
    """A port may have had a helper called like a spec before that spec existed. It is no implementation."""
    namesakes = {
        name: _hint(spec, why)
        for name, spec in specs.items()
        if spec.yields_name and name in hello.functions and (why := refusal(hello, name, spec))
    }
    return msgspec.structs.replace(
        hello,
        functions=[name for name in hello.functions if name not in namesakes],
        dtypes={name: dtypes for name, dtypes in hello.dtypes.items() if name not in namesakes},
        namesakes=namesakes,
    )


def wrapped_namesake(hello: Hello, spec: Spec, arguments: Arguments, answer: Answer) -> str | None:
    """Behind a decorator or a layer's __call__ that takes anything, a namesake shows only when it is called."""
    if not (spec.yields_name and answer.exception == "TypeError"):
        return None
    refused = re.search(r"unexpected keyword argument '(\w+)'", answer.message)
    passed_on = arguments.keys() - _named(hello, spec.name)
    return _hint(spec, answer.message) if refused and refused[1] in passed_on else None


def optional_not_taken(hello: Hello, spec: Spec, arguments: Arguments) -> str | None:
    """A function must name an optional argument. Its **kwargs may have been there to ignore what it does not know."""
    lacking = [name for name in spec.optional if name in arguments and name not in _named(hello, spec.name)]
    return (
        f"its {spec.name} takes no {lacking[0]}. To run this case too, write: {definition(spec)}" if lacking else None
    )


def near_misses(backend: str, hello: Hello, specs: Mapping[str, Spec]) -> Iterator[str]:
    for spec in hello.shadowed:
        yield f"{backend} has its own {spec}, so the Implementation of it is ignored. Rename that spec, or remove it."
    wanted = [*specs, *OPTIONAL_FUNCTIONS]
    for name in hello.defined:
        if name in wanted or name in hello.used or name.startswith("_"):
            continue
        unfit = [other for other, spec in specs.items() if spec.yields_name and refusal(hello, name, spec)]
        missing = [other for other in wanted if other not in (*hello.functions, *unfit)]
        near = difflib.get_close_matches(name.lower(), missing, n=1, cutoff=0.8)
        near = near or [other for other in missing if sorted(other) == sorted(name.lower())]  # letters swapped
        if near:
            yield f"{backend} defines {name}, which is never called. Did you mean {near[0]}?"


def _named(hello: Hello, function: str) -> set[str]:
    return {name for name, kind, _ in hello.parameters.get(function, ()) if kind in _BY_NAME}


def _hint(spec: Spec, why: str) -> str:
    return f"its {spec.name} cannot take the spec's arguments ({why}). To implement the spec, write: {definition(spec)}"
