"""Compares outputs with an expectation: names, then dtype, then shape, then values."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.errors import suggestion
from tensorparity_core.expected import THRESHOLD, Expectation, Expected, dtype_class, widen
from tensorparity_core.pooling import OUTLYING
from tensorparity_core.text import value_text
from tensorparity_reports.results.model import Location, Symptom
from tensorparity_specs.internal.evaluation import SINGLE, Outputs


@dataclass(frozen=True)
class Comparison:
    ratio: float  # infinite where there is none
    symptom: Symptom | None = None  # None: they agree
    message: str = ""
    failed_outputs: list[str] = field(default_factory=list)
    location: Location | None = None
    ratios: dict[str, float] = field(default_factory=dict)  # by output


def compare(expectation: Expectation, outputs: Outputs) -> Comparison:
    expected = {name: e for name, e in expectation.outputs.items() if name in outputs or not e.optional}
    missing = [name for name in expected if name not in outputs]
    if missing:
        return Comparison(math.inf, "structure", _structure_message(missing, expectation, outputs), missing)

    def label(name: str) -> str:
        if expectation.cotangents:
            return f"the gradient of {name}"
        return "the result" if name == SINGLE else name

    ratios = {name: _ratio(e, outputs[name]) for name, e in expected.items()}
    ratio = max(ratios.values(), default=0.0)
    found = partial(Comparison, ratio, ratios=ratios)
    mistyped = [name for name, e in expected.items() if dtype_class(outputs[name]) != e.dtype]
    failed = [name for name in expected if name in mistyped or ratios[name] > THRESHOLD]
    if not failed:
        return found()
    if mistyped:
        name = mistyped[0]
        message = f"{label(name)} has dtype {outputs[name].dtype.name}, expected {expected[name].dtype}"
        return found("dtype", message, failed)
    for name in failed:
        if outputs[name].shape != expected[name].value.shape:
            axes = f" ({', '.join(expected[name].axes)})" if expected[name].axes else ""
            message = (
                f"{label(name)} has shape {list(outputs[name].shape)}, expected {list(expected[name].value.shape)}"
            )
            return found("shape", message + axes, failed)

    name = failed[0]
    location = _locate(name, expected[name], outputs[name])
    place = ", ".join(f"{axis} {index}" for axis, index in location.index.items())
    message = f"{label(name)} is {location.actual}, expected {location.expected}"
    if place:
        message += f", at {place} (padding)" if location.padding else f", at {place}"
    if math.isfinite(ratio):
        message += (
            f"; the error is {ratio:,.0f} times the noise"
            if ratio < 1e6
            else f"; the error is {ratio:.1e} times the noise"
        )
    finite = all(_same_finiteness(expected[name], outputs[name]) for name in failed)
    return found("values" if finite else "non-finite", message, failed, location)


def distance(expectation: Expectation, outputs: Outputs) -> float:
    """The error ratio of the values alone, over the outputs that both sides have."""
    return max(
        (_ratio(e, outputs[name]) for name, e in expectation.outputs.items() if name in outputs), default=math.inf
    )


def conclusive(expectation: Expectation, outputs: Outputs) -> bool:
    """Whether agreeing means anything: zeros in place of these outputs, outliers aside, would not have agreed.

    An exact output, such as a count, says nothing for the rounded ones beside it. A NaN that is expected does count,
    since it is all that some mistakes show.
    """
    judged = [e for name, e in expectation.outputs.items() if name in outputs]
    rounded = [e for e in judged if e.noise is not None]
    return any(_expects_nan(e) or shows_anything(e) for e in rounded) if rounded else bool(judged)


def shows_anything(expected: Expected) -> bool:
    """Whether zeros in place of its finite elements, outliers aside, would fail."""
    sizes = np.abs(blocks.sample(expected.value))
    is_judged = True if expected.judged is None else blocks.sample(expected.judged)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0) & is_judged]
    place = 3 * (sizes.size - 1) // 4
    upper_quartile = np.partition(sizes, place)[place] if sizes.size else 0.0

    def outliers_alone(block: Any) -> Array:
        return np.where(np.abs(expected.value[block]) <= OUTLYING * upper_quartile, 0.0, expected.value[block])

    return expected.error_ratio_of(outliers_alone) > THRESHOLD


def _expects_nan(expected: Expected) -> bool:
    return bool(np.isnan(expected.value).any(where=True if expected.judged is None else expected.judged))


def _ratio(expected: Expected, actual: Array) -> float:
    return expected.error_ratio(actual) if actual.shape == expected.value.shape else math.inf


def _same_finiteness(expected: Expected, actual: Array) -> bool:
    for block in blocks.of(actual.shape):
        non_finite = ~(np.isfinite(widen(actual[block])) & np.isfinite(expected.value[block]))
        if non_finite.any() and (non_finite & (expected.at(block).deviation(actual[block]) > 0)).any():
            return False
    return True


def _structure_message(missing: list[str], expectation: Expectation, outputs: Outputs) -> str:
    if missing == [SINGLE]:
        return "returned a dict, expected one array"
    if list(outputs) == [SINGLE]:
        return f"returned one array, expected a dict with {', '.join(missing)}"
    hint = suggestion(missing[0], outputs.keys() - expectation.outputs.keys())
    near = f" ({hint.removeprefix('Did you mean ').removesuffix('?')} is not its name)" if hint.endswith("?") else ""
    return f"the returned dict lacks {missing[0]!r}{near}"


def _locate(name: str, expected: Expected, actual: Array) -> Location:
    """The worst element of the first time step that leaves the noise, or of the whole output when it has no time."""
    is_large = actual.size > blocks.LARGE and "time" not in expected.axes
    index = _worst_of_many(expected, actual) if is_large else _worst(expected, actual)
    return Location(
        output=name,
        index={axis: int(i) for axis, i in zip(expected.axes, index, strict=False)},
        padding=expected.padding is not None and bool(expected.padding[index]),
        actual=value_text(widen(np.asarray(actual[index])).item(), expected.dtype),
        expected=value_text(expected.value[index].item(), expected.dtype),
    )


def _worst(expected: Expected, actual: Array) -> tuple[Any, ...]:
    deviation = expected.deviation(actual)
    if "time" in expected.axes:
        by_step = np.moveaxis(deviation, expected.axes.index("time"), 0)  # a view
        steps = np.flatnonzero(by_step.reshape(len(by_step), -1).max(axis=1) > THRESHOLD)
        by_step[np.arange(len(by_step)) != steps[-1 if expected.backwards else 0]] = 0
    if expected.padding is not None and ((deviation > THRESHOLD) & ~expected.padding).any():
        deviation[expected.padding] = 0  # pointing at padding suggests a mask bug, so only when all else is right
    return np.unravel_index(np.argmax(deviation), deviation.shape)


def _worst_of_many(expected: Expected, actual: Array) -> tuple[Any, ...]:
    def rank(block: tuple[slice, ...]) -> tuple[bool, float]:
        own = expected.at(block)
        deviation, index = own.deviation(actual[block]), _worst(own, actual[block])
        is_real = own.padding is None or not own.padding[index]
        return bool(is_real and deviation[index] > THRESHOLD), float(deviation[index])

    block = max(blocks.of(actual.shape), key=rank)
    starts = [*(part.start for part in block), *[0] * (actual.ndim - len(block))]
    return tuple(np.add(starts, _worst(expected.at(block), actual[block])))
