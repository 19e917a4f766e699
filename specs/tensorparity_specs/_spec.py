"""The parts of a spec."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Literal

from tensorparity_core import catalogue
from tensorparity_core.dtypes import FLOATS, Array

Arguments = dict[str, Any]
Reference = Callable[..., Any]


@dataclass(frozen=True)
class Output:
    """How to read one output, or one gradient.

    Attributes:
        axes: The name of each axis, for messages. "..." stands for any number of axes. An axis named "time" orders
            the search for the first error.
        padding: A mask of the positions that are padding. It and `judged` are boolean, and broadcast to the output.
        judged: A mask of the positions that are compared. None is everywhere.
        optional: A backend may leave this output out.
        backwards: It is computed from the last time step to the first.
        noise_axes: The axes, by number, along which elements come from the same inputs and so share their rounding
            noise. () judges each element by its own noise, which suits an elementwise function.
    """

    axes: Sequence[str]
    _: KW_ONLY
    padding: Array | None = None
    judged: Array | None = None
    optional: bool = False
    backwards: bool = False
    noise_axes: Sequence[int] = (-1,)


@dataclass(frozen=True)
class Case:
    """One call, in each of some dtypes.

    Attributes:
        name: The middle of its id, spec/name/dtype. Its random values follow from this name and the seed.
        options: The keyword arguments for the spec's `inputs`.
        kind: "value" compares outputs, "gradient" compares gradients, "invalid" must raise, and "open" has no
            standard answer.
        dtypes: Those that it runs in. List only the ones in which the noise leaves something to judge.
        tags: Words for -k and for findings, beyond those that the spec's `tags` gives.
        edit: Gets the valid arguments as a dict, and returns those to replace, to make them odd or invalid.
        conventions: The answers that an open case can tell apart, by name, each as a reference.
        of_gradient: The open case asks for the gradients, and its conventions differ in those.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    kind: Literal["value", "gradient", "invalid", "open"] = "value"
    dtypes: Sequence[str] = FLOATS
    tags: Sequence[str] = ()
    edit: Callable[[Arguments], Arguments] | None = None
    conventions: Mapping[str, Reference] = field(default_factory=dict)
    of_gradient: bool = False


@dataclass(frozen=True)
class Mistake:
    """A way that ports go wrong. It is named as the cause only when it reproduces a backend's answer.

    Attributes:
        name: The cause's name in reports and findings.
        summary: What is wrong, in a sentence.
        fix: What to change, in a sentence.
        reference: The spec's reference, with the mistake in it.
        nan_is_open: Where it gives NaN, ports with this mistake differ from each other, so any value fits there.
        unstable: Its formula is right, but loses digits on some inputs. It is recognised by the size of its noise.
    """

    name: str
    summary: str
    fix: str
    reference: Reference
    _: KW_ONLY
    nan_is_open: bool = False
    unstable: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Spec:
    """A function that backends implement.

    Attributes:
        name: The name of the function in each backend.
        family: The group that --family selects it by.
        summary: What it computes, in a line.
        inputs: (draw, **options) gives the keyword arguments that a backend gets: arrays, lists, tuples and dicts of
            arrays, and plain values.
        reference: (arithmetic, **arguments) gives the right answer, as an array or a dict of arrays. It gets every
            floating array in float64.
        outputs: (**arguments) gives an Output, or a dict of them, like the reference's result.
        cases: The calls that make up its suite.
        exact: It only moves or compares values, so answers must be equal and no noise is measured.
        gradients: (**arguments) gives an Output for each argument that has a gradient. For a list or tuple of arrays,
            that one Output describes each item.
        nearest: For an exact spec with several right answers, (outputs, **arguments) gives the one nearest to a
            backend's outputs. It gives None where these arguments have one answer.
        domain: (**arguments) yields what is wrong with the arguments that a user gives to `check`. The first counts.
        batch_axes: (**arguments) gives the axis of each argument that has a row for each example, where rows do not
            affect each other. `check` computes the reference for large arrays in batches along them.
        mistakes: The known ways to get it wrong.
        rare_mistakes: More of them, which are tried only when none of the others is the cause.
        space: The values of each option of `inputs`, simplest first. Generated cases draw from them, and `explain`
            shrinks a failure along them.
        space_dtypes: The dtypes of generated cases.
        tags: (**options) gives the tags that follow from a case's options.
        optional: The arguments that only some cases pass. A function that does not name one is unsupported there,
            so a spec can gain an argument without failing the functions that were written before.
    """

    name: str
    family: str
    summary: str
    inputs: Callable[..., Arguments]
    reference: Reference
    outputs: Callable[..., Output | Mapping[str, Output]]
    cases: Sequence[Case]
    exact: bool = False
    gradients: Callable[..., Mapping[str, Output]] | None = None
    nearest: Callable[..., Any] | None = None
    domain: Callable[..., Iterable[str]] | None = None
    batch_axes: Callable[..., Mapping[str, int]] | None = None
    mistakes: Sequence[Mistake] = ()
    rare_mistakes: Sequence[Mistake] = ()
    space: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    space_dtypes: Sequence[str] = FLOATS
    tags: Callable[..., Iterable[str]] | None = None
    optional: Sequence[str] = ()


def gradient_cases(cases: Iterable[Case]) -> list[Case]:
    """The same calls as gradient cases, each named grad-NAME."""
    return [replace(case, name=f"grad-{case.name}", kind="gradient") for case in cases]


def in_every_dtype(cases: Iterable[Case], dtypes: Sequence[str] = FLOATS) -> list[Case]:
    """For the cases about sizes, all of which a port that has one dtype must meet."""
    return [replace(case, dtypes=dtypes) for case in cases]


def known(
    name: str, reference: Reference, /, *, nan_is_open: bool = False, unstable: bool = False, **words: object
) -> Mistake:
    """The mistake that has this id in the catalogue, with these words in its placeholders."""
    entry = catalogue.entry(name, **words)
    return Mistake(entry.name, entry.summary, entry.fix, reference, nan_is_open=nan_is_open, unstable=unstable)


def switched(name: str, reference: Reference, /, **details: Any) -> Mistake:
    """A known mistake that the reference makes itself when its `slip` holds the mistake's name."""
    mistake = known(name, reference, **details)
    return replace(mistake, reference=partial(reference, slip=mistake.name))


def changed(reference: Reference, change: Callable[..., Arguments]) -> Reference:
    """The reference, on arguments of which `change(**arguments)` replaces some."""
    return Changed(reference, change)


def forced(reference: Reference, **values: Any) -> Reference:
    """The reference, with these arguments whatever the case gives."""
    return Changed(reference, lambda **_: values)


def altered(reference: Reference, **changes: Callable[[Any], Any]) -> Reference:
    """The reference, where each of these arguments goes through its function first, unless it is None."""

    def change(**given: Any) -> Arguments:
        return {name: function(given[name]) for name, function in changes.items() if given.get(name) is not None}

    return Changed(reference, change)


@dataclass(frozen=True, eq=False)
class Changed:
    """Its two parts stay apart, so that the search for a cause can combine it with other mistakes."""

    reference: Reference
    change: Callable[..., Arguments]

    def __call__(self, fp: Any, /, **arguments: Any) -> Any:
        return self.reference(fp, **{**arguments, **self.change(**arguments)})
