"""What a backend's failing cases share and its passing ones lack, as in "Sk > 64"."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.experiment import CaseExperiment
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.suspects import number_text
from tensorparity_specs.internal import axis_names

Features = dict[str, Any]

_MULTIPLES = (2, 4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class _Condition:
    text: str
    holds: Callable[[Features], bool]
    feature: str = ""
    edge: tuple[int, int] | None = None  # of a size: the largest that passes, and the smallest that fails


def describe(probes: Sequence[CaseExperiment], asker: CaseAsker) -> list[str]:
    """At most one sentence. Raises Died and Spent."""
    features = {probe: _features(probe) for probe in probes}
    failing, passing = ([features[probe] for probe in probes if probe.wrong == wrong] for wrong in (True, False))
    if not failing or len(passing) < 2:
        return []
    shared = [condition for condition in _conditions(failing, passing) if all(map(condition.holds, failing))]
    # One or two cases have something in common by chance, so a pair of conditions needs more.
    for chosen in (*zip(shared), *(itertools.combinations(shared, 2) if len(failing) > 3 else ())):
        if not any(all(condition.holds(own) for condition in chosen) for own in passing):
            texts = " and ".join(_sharpened(condition, features, asker) for condition in chosen)
            counts = f"{len(failing)} of {len(probes)} value cases in {asker.dtype}"
            return [f"It fails only when {texts}: in {counts}."]
    return []


def _features(probe: CaseExperiment) -> Features:
    """Its sizes under the spec's own letters, its settings, and the range of each floating array."""
    arguments, found = probe.answered.arguments, dict[str, Any]()
    for name, axes in axis_names(probe.answered.spec.domain, arguments).items():
        shape = getattr(arguments.get(name), "shape", ())
        found |= {axis: size for axis, size in zip(axes[::-1], shape[::-1], strict=False) if axis.isalpha()}
    sized = bool(found)
    for name, value in arguments.items():
        if isinstance(value, bool | str | int | float):
            found[name] = value
        else:
            found[f"{name} is given"] = value is not None
    for name, value in (probe.instance.options if probe.instance else {}).items():
        is_size = type(value) is int
        if isinstance(value, bool | str | int) and (not is_size or not sized or value not in found.values()):
            found.setdefault(name if is_size else f"the case's {name}", value)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray) and value.dtype.name in FLOATS and value.size:
            found[f"the largest |{name}|"] = float(np.nan_to_num(np.abs(value.astype(np.float64))).max())
    return found


def _conditions(failing: list[Features], passing: list[Features]) -> Iterator[_Condition]:
    """The plainest first."""
    names = [name for name in failing[0] if all(name in own for own in failing)]
    sizes = [name for name in names if type(failing[0][name]) is int]
    for name in names:
        values = list(dict.fromkeys(own[name] for own in failing))
        if isinstance(values[0], bool):
            text = (
                name.replace(" is ", " is " if values[0] else " is not ")
                if " is " in name
                else f"{name} is {values[0]}"
            )
            yield _Condition(text, partial(_compares, operator.eq, name, values[0]))
    for name in (name for name in names if type(failing[0][name]) in (int, float)):
        yield from _bounds(name, [own[name] for own in failing], [own[name] for own in passing if name in own])
    for name in (name for name in names if isinstance(failing[0][name], str)):
        if len(values := list(dict.fromkeys(own[name] for own in failing))) <= 3:
            text = f"{name} is {' or '.join(map(repr, values))}"
            yield _Condition(text, partial(_compares, lambda own, values: own in values, name, values))
    if len(failing) < 3:
        return
    for name, multiple in itertools.product(sizes, _MULTIPLES):
        text = f"{name} is odd" if multiple == 2 else f"{name} is no multiple of {multiple}"
        yield _Condition(text, partial(_compares, operator.mod, name, multiple))
    for a, b in itertools.combinations(sizes, 2):
        for sign, test in (("=", operator.eq), ("differs from", operator.ne), (">", operator.gt), ("<", operator.lt)):
            yield _Condition(
                f"{a} {sign} {b}", partial(lambda t, a, b, own: b in own and _compares(t, a, own[b], own), test, a, b)
            )


def _compares(test: Callable[[Any, Any], Any], name: str, value: Any, own: Features) -> bool:
    return name in own and bool(test(own[name], value))


def _bounds(name: str, failing: list[Any], passing: list[Any]) -> Iterator[_Condition]:
    """A range of values must be set well apart, since some case is always the largest."""
    low, high, gap = min(failing), max(failing), 1 if type(failing[0]) is int else 2
    if (below := max((value for value in passing if value < low), default=None)) is not None and low > gap * below:
        edge = (below, low) if gap == 1 else None
        yield _Condition(f"{name} > {_short(below)}", partial(_compares, operator.gt, name, below), name, edge)
    if (above := min((value for value in passing if value > high), default=None)) is not None and above > gap * high:
        text = f"{name} = {low}" if low == high and gap == 1 else f"{name} < {_short(above)}"
        yield _Condition(text, partial(_compares, operator.lt, name, above))


def _short(value: float) -> str:
    return str(value) if isinstance(value, int) else number_text(float(f"{value:.2g}"))


def _sharpened(condition: _Condition, features: dict[CaseExperiment, Features], asker: CaseAsker) -> str:
    """Between the sizes that the cases have, the very edge is found by halving."""
    cases = {probe: probe.instance for probe in features if probe.instance and condition.feature in features[probe]}
    if condition.edge is None or not cases:
        return condition.text
    passes, fails = condition.edge
    options = {probe: instance.options for probe, instance in cases.items()}
    sizes = {probe: features[probe][condition.feature] for probe in cases}
    start = next((probe for probe in cases if probe.wrong and sizes[probe] == fails), None)
    option = next((n for n in options[start] if all(options[p][n] == sizes[p] for p in cases)), None) if start else None
    while start and option and fails - passes > 1:
        start.budget.check()
        middle, instance = (passes + fails) // 2, cases[start]
        resized = replace(instance, case=replace(instance.case, options={**instance.case.options, option: middle}))
        if (answered := asker.ask(resized.arguments(asker.seed))) is None:
            break
        passes, fails = (passes, middle) if CaseExperiment(answered, start.budget).wrong else (middle, fails)
    return f"{condition.feature} > {passes}"
