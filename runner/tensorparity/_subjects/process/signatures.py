"""Whether a backend's functions have the names and the parameters that specs call them with."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from inspect import Parameter, Signature

from tensorparity._subjects.process.answer import Answer
from tensorparity._subjects.process.hello import OPTIONAL_FUNCTIONS, Hello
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


def advice(spec: Spec) -> str:
    """For a function that has the spec's name and cannot take its arguments."""
    return f"Write: {definition(spec)}. If it is only a helper, rename it or import it as _{spec.name}."


def with_advice(hello: Hello, spec: Spec, arguments: Arguments, answer: Answer) -> Answer:
    """Adds the next step, if the function refused the arguments. Behind a decorator, only its message shows that."""
    if answer.exception != "TypeError":
        return answer
    refused = re.search(r"unexpected keyword argument '(\w+)'", answer.message)
    passed_on = refused and refused[1] in arguments.keys() - _named(hello, spec.name)
    if passed_on or refusal(hello, spec.name, spec):
        return replace(answer, message=f"{answer.message.rstrip('.')}. {advice(spec)}")
    return answer


def optional_not_taken(hello: Hello, spec: Spec, arguments: Arguments) -> str | None:
    """A function must name an optional argument. Its **kwargs may have been there to ignore what it does not know."""
    lacking = _lacking(hello, spec, arguments)
    if not lacking or misspelt_optional(hello, spec, arguments):
        return None
    return f"its {spec.name} takes no {lacking[0]}. To run this case too, write: {definition(spec)}"


def misspelt_optional(hello: Hello, spec: Spec, arguments: Arguments) -> str | None:
    """The error for a parameter that is nearly one of these optional arguments."""
    for name in _lacking(hello, spec, arguments):
        if near := difflib.get_close_matches(name, _named(hello, spec.name) - {*arguments, *spec.optional}, 1, 0.7):
            return f"{spec.name}() takes {near[0]}, and the spec passes {name}. Write: {definition(spec)}"
    return None


def near_misses(backend: str, hello: Hello, specs: Mapping[str, Spec]) -> Iterator[str]:
    for spec in hello.shadowed:
        yield f"{backend} has its own {spec}, so the Implementation of it is ignored. Rename that spec, or remove it."
    wanted = [*specs, *OPTIONAL_FUNCTIONS]
    for name in hello.defined:
        if name in wanted or name in hello.used or name.startswith("_"):
            continue
        missing = [other for other in wanted if other not in hello.functions]
        near = difflib.get_close_matches(name.lower(), missing, n=1, cutoff=0.8)
        near = near or [other for other in missing if sorted(other) == sorted(name.lower())]  # letters swapped
        if near:
            yield f"{backend} defines {name}, which is never called. Did you mean {near[0]}?"


def _named(hello: Hello, function: str) -> set[str]:
    return {name for name, kind, _ in hello.parameters.get(function, ()) if kind in _BY_NAME}


def _lacking(hello: Hello, spec: Spec, arguments: Arguments) -> list[str]:
    return [name for name in spec.optional if name in arguments and name not in _named(hello, spec.name)]
