"""The parts of a spec."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

from tensorparity_core.dtypes import FLOATS, Array

Arguments = dict[str, Any]
Reference = Callable[..., Any]


@dataclass(frozen=True)
class Output:
    """How to read one output. Masks are boolean and broadcast to its shape."""

    axes: Sequence[str]  # "..." stands for any number of axes; one named "time" orders the search for a first error
    _: KW_ONLY
    padding: Array | None = None  # where the position is padding
    judged: Array | None = None  # where value and gradient cases compare it; None is everywhere
    optional: bool = False
    backwards: bool = False  # computed from the last time step to the first
    # The axes, by number, along which elements come from the same inputs and so share their rounding noise.
    # () judges each element by its own noise, which suits an elementwise function.
    noise_axes: Sequence[int] = (-1,)


@dataclass(frozen=True)
class Case:
    """One call, as options for the spec's `inputs`. Its id in each dtype is spec/name/dtype."""

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    kind: Literal["value", "gradient", "invalid", "open"] = "value"
    dtypes: Sequence[str] = FLOATS  # only those in which the noise leaves something to judge
    tags: Sequence[str] = ()  # beyond those that follow from the options
    edit: Callable[[Arguments], Arguments] | None = None  # replacements that make valid arguments odd or invalid
    conventions: Mapping[str, Reference] = field(default_factory=dict)  # the answers that an open case can tell apart


@dataclass(frozen=True)
class Mistake:
    """A way that ports go wrong, as a variant of the reference."""

    name: str
    summary: str
    fix: str
    reference: Reference
    _: KW_ONLY
    nan_is_open: bool = False  # where the variant gives NaN, ports with this mistake differ from each other


@dataclass(frozen=True, kw_only=True, eq=False)
class Spec:
    """A function that backends implement. docs/specs.md describes the built-in ones."""

    name: str
    family: str
    summary: str
    inputs: Callable[..., Arguments]  # (draw, **options): the keyword arguments that a backend gets
    reference: Reference  # (arithmetic, **arguments): an array, or a dict of arrays
    outputs: Callable[..., Output | Mapping[str, Output]]  # (**arguments): shaped like the reference's result
    cases: Sequence[Case]
    exact: bool = False  # it moves or compares values, so nothing is rounded
    gradients: Callable[..., Mapping[str, Output]] | None = None  # (**arguments): by differentiable argument
    # (outputs, **arguments), in an exact spec: where several answers are right, the one nearest to a backend's outputs,
    # which is then expected in place of the reference's. None where these arguments have one answer.
    nearest: Callable[..., Any] | None = None
    # (**arguments): yields what is wrong with a user's own arguments, or has no standard answer. The first counts.
    domain: Callable[..., Iterable[str]] | None = None
    # (**arguments): the axis of each argument that has a row for each example, where rows do not affect each other.
    batch_axes: Callable[..., Mapping[str, int]] | None = None
    mistakes: Sequence[Mistake] = ()
    # The values of each option, simplest first. Generated cases draw from them, and shrinking walks down them.
    space: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    space_dtypes: Sequence[str] = FLOATS
    tags: Callable[..., Iterable[str]] | None = None  # (**options): the tags that follow from a case's options


def gradient_cases(cases: Iterable[Case]) -> list[Case]:
    return [replace(case, name=f"grad-{case.name}", kind="gradient") for case in cases]


def in_every_dtype(cases: Iterable[Case], dtypes: Sequence[str] = FLOATS) -> list[Case]:
    """For the cases about sizes, all of which a port that has one dtype must meet."""
    return [replace(case, dtypes=dtypes) for case in cases]


def changed(reference: Reference, change: Callable[..., Arguments]) -> Reference:
    """The reference, on arguments of which `change(**arguments)` replaces some."""
    return lambda fp, **arguments: reference(fp, **{**arguments, **change(**arguments)})
