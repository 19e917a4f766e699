"""A spec's reference with several mistakes in it at once."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorparity_core import catalogue
from tensorparity_core.suspects import Constant, Hypothesis, Suspect
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._domain import TooLarge
from tensorparity_specs._spec import Arguments, Changed, Mistake, Reference, Spec
from tensorparity_specs.internal.evaluation import named


@dataclass(frozen=True, kw_only=True)
class Edit:
    """One way to change a reference. Each function gets the suspect's fitted constant first."""

    mistake: Mistake | None = None
    arguments: Callable[[Any, Arguments], Arguments] | None = None  # gives those to replace
    part: tuple[str, str] | None = None  # the kind and name of a part, for which `instead` is called
    instead: Callable[..., Any] | None = None
    results: Callable[[Any, Arguments, Arguments], Arguments] | None = None  # from the outputs and the arguments
    resizes: bool = False  # it changes an argument that may decide the size of the result
    rounds: bool = False  # a tiny change on the way can flip a rounding, so a few elements may differ


def catalogued(name: str, edit: Edit, topic: str = "", constant: Constant | None = None, **words: object) -> Suspect:
    entry = catalogue.entry(name, **words)
    return Suspect(entry.name, entry.summary, entry.fix, edit, topic=topic, constant=constant)


def reference_under(spec: Spec, hypothesis: Hypothesis) -> Reference:
    """It raises ValueError or TypeError where two of the mistakes cannot be made together."""

    def reference(fp: Arithmetic, **given: Any) -> Any:
        root, arguments = spec.reference, dict(given)
        switches: Arguments = {}
        parts: dict[tuple[str, str], Any] = {}
        for suspect in hypothesis:
            edit: Edit = suspect.edit
            if edit.arguments:
                arguments |= edit.arguments(suspect.value, arguments)
            if edit.part and edit.instead:
                parts[edit.part] = partial(edit.instead, suspect.value)
            if edit.mistake:
                own = _unwrapped(edit.mistake.reference, arguments, switches)
                if spec.reference not in (own, root):
                    raise ValueError("each of two mistakes rewrites the whole reference")
                root = root if own is spec.reference else own
        if any(suspect.edit.resizes for suspect in hypothesis) and _is_too_large(spec, arguments):
            raise ValueError("a port with these mistakes would run out of memory")
        result = root(edited(fp, parts) if parts else fp, **{**switches, **arguments})
        for suspect in hypothesis:
            if suspect.edit.results:
                result = named(result) | suspect.edit.results(suspect.value, named(result), given)
        return result

    return reference


def _is_too_large(spec: Spec, arguments: Arguments) -> bool:
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):  # they need not be valid any more
        return any(isinstance(complaint, TooLarge) for complaint in (spec.domain(**arguments) if spec.domain else ()))
    return False


def edited(fp: Arithmetic, parts: Mapping[tuple[str, str], Any]) -> Arithmetic:
    fp = copy.copy(fp)
    fp._edits = parts
    return fp


def _unwrapped(reference: Reference, arguments: Arguments, switches: Arguments) -> Reference:
    """The function inside `changed` and `partial`, whose doings go into the arguments and the switches."""
    while True:
        if isinstance(reference, Changed):
            arguments |= reference.change(**arguments)
            reference = reference.reference
        elif isinstance(reference, partial) and not reference.args:
            for name, value in reference.keywords.items():
                if name in switches and name != "slip":
                    raise ValueError(f"two mistakes set {name}")
                switches[name] = f"{switches[name]} {value}" if name in switches else value
            reference = reference.func
        else:
            return reference
