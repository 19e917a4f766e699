"""The size of a failure, and whether a later failure is still the one that was accepted."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD, Expected, dtype_class, widen
from tensorparity_reports.results.model import Result, Size

_GROWTH = 2  # on the same inputs, where only the hardware's rounding can differ
_SHRINKAGE = 10  # a far smaller error is another fault, which the accepted one had hidden
_GROWTH_ON_OTHER_INPUTS = 5
_TURN = 0.5  # of `lean`, which runs from -1 to 1
_MEASURES = ("error_ratio", "unequal", "difference", "magnitude")
_DRIFT = 0.015  # of `magnitude`, which is stored to three digits
_BORDERLINE = 4  # elements
_FEWEST_TO_LEAN = 64  # fewer elements can all err the same way by chance


def of_mismatch(
    expected: Mapping[str, Expected],
    outputs: Mapping[str, Array],
    failed: Sequence[str],
    changed: Sequence[str],
) -> Size:
    """`failed` names the outputs that are wrong, and `changed` the arguments that the call wrote into."""
    faults = [f"writes into {name}" for name in changed]
    faults += [f"{name} {fault}" for name in failed for fault in _faults_of_form(expected[name], outputs.get(name))]
    with np.errstate(all="ignore"):
        sizes = [_of_output(expected[name], outputs[name]) for name in failed if name in outputs]
    largest = max(sizes, key=lambda size: (size.error_ratio, size.magnitude), default=Size())
    return Size(
        form="; ".join(faults),
        error_ratio=largest.error_ratio,
        lean=next((size.lean for size in sizes if size.lean is not None), None),
        unequal=sum(size.unequal for size in sizes),
        difference=max((size.difference for size in sizes), default=0.0),
        wrong=sum(size.wrong for size in sizes),
        typical=max((size.typical for size in sizes), default=0.0),
        magnitude=_rounded(sum(size.magnitude for size in sizes)),
    )


def _of_output(expected: Expected, actual: Array) -> Size:
    if actual.shape != expected.value.shape:
        return _of_wrong_shape(expected, actual)
    unequal, wrong, difference = 0, 0, 0.0
    for block in blocks.of(actual.shape):
        deviation = expected.at(block).deviation(actual[block])
        measurable = np.isfinite(deviation)
        unequal, wrong = unequal + int((~measurable).sum()), wrong + int((measurable & (deviation > THRESHOLD)).sum())
        if expected.noise is None:
            gap = np.subtract(widen(actual[block]), expected.value[block], dtype=np.float64)
            difference = np.abs(gap[np.isfinite(gap) & ~measurable]).max(initial=difference)
    if expected.noise is None:
        return Size(unequal=unequal, difference=_rounded(difference))
    noise = expected.noise
    if unequal:  # the other figures are of the rest
        expected = dataclasses.replace(expected, judged=np.isfinite(expected.deviation(actual)) & _judged(expected))
    value, noise, judged, answer = map(blocks.sample, (expected.value, noise, _judged(expected), actual))
    deviation = Expected(value=value, dtype=expected.dtype, axes=[], noise=noise, judged=judged).deviation(answer)
    gap, off = np.subtract(widen(answer), value, dtype=np.float64), deviation > 0
    median = np.median(deviation[off]) if off.sum() > off.size / 4 else 0.0
    return Size(
        error_ratio=_rounded(expected.error_ratio(actual)),
        lean=_cosine(np.copysign(deviation, gap)[off], (value / noise)[off]),
        unequal=unequal,
        wrong=wrong,
        typical=_rounded(median) if median > THRESHOLD else 0.0,
    )


def _judged(expected: Expected) -> Array:
    return np.broadcast_to(True, expected.value.shape) if expected.judged is None else expected.judged


def _of_wrong_shape(expected: Expected, actual: Array) -> Size:
    """No element has a partner, so the values are summed up by themselves."""
    values = np.nan_to_num(actual.astype(np.float64).ravel(), posinf=0.0, neginf=0.0)
    right = np.resize(np.nan_to_num(expected.value.astype(np.float64)), values.shape)
    magnitude = np.linalg.norm(values) / np.sqrt(max(values.size, 1))
    return Size(unequal=actual.size, magnitude=_rounded(magnitude), lean=_cosine(values, right))


def of_exception(message: str) -> Size:
    """The message's first line, without the numbers, addresses and paths that vary from call to call."""
    words = message.partition("\n")[0].split()
    return Size(form=" ".join("_" if re.search(r"[\d/]", word) else word for word in words)[:120])


def accepted(result: Result) -> Size | None:
    """What a findings file stores of a result's size."""
    return result.size and replace(
        result.size, case=result.case, inputs=(result.inputs or "")[:8], varies=result.varies
    )


def holds(accepted: Size, result: Result) -> bool:
    """Whether the result is the accepted failure, at about its size."""
    now = result.size
    if now is None:  # then only its ratio is known
        return (result.error_ratio or 0.0) <= _GROWTH_ON_OTHER_INPUTS * accepted.error_ratio
    if now.form != accepted.form:
        return False
    if (result.inputs or "")[:8] != accepted.inputs or accepted.varies:
        # A named cause has reproduced this very answer, which says more than a size on other inputs does.
        return bool(result.listed_cause) or _no_larger(now, accepted, _GROWTH_ON_OTHER_INPUTS)
    shrunk = any(getattr(now, name) * _SHRINKAGE < getattr(accepted, name) for name in _MEASURES)
    turned = now.lean is not None and accepted.lean is not None and abs(now.lean - accepted.lean) > _TURN
    rescaled = not math.isclose(now.magnitude, accepted.magnitude, rel_tol=_DRIFT)
    return _no_larger(now, accepted, _GROWTH) and not (shrunk or turned or rescaled)


def _no_larger(now: Size, accepted: Size, factor: float) -> bool:
    """Elements near the threshold come and go with the rounding, so the two measures that count them get some room."""
    return (
        all(getattr(now, name) <= factor * getattr(accepted, name) for name in _MEASURES)
        and now.wrong <= factor * accepted.wrong + _BORDERLINE
        and now.typical <= factor * max(accepted.typical, THRESHOLD)
    )


def _faults_of_form(expected: Expected, actual: Array | None) -> Iterator[str]:
    """In words that hold for any seed, although some shapes follow from random lengths."""
    if actual is None:
        yield "is missing"
        return
    dtype = dtype_class(actual)
    if dtype != expected.dtype:
        yield f"is {dtype}"
    if actual.ndim != expected.value.ndim:
        yield f"has {actual.ndim} axes"
        return
    for axis, (length, right) in enumerate(zip(actual.shape, expected.value.shape, strict=True)):
        if length != right:
            yield f"is too {'long' if length > right else 'short'} on axis {axis}"
    if _constant(actual) and not _constant(expected.value):
        yield "is constant"


def _constant(array: Array) -> bool:
    return array.size > 1 and bool((array == array.flat[0]).all())


def _cosine(a: Array, b: Array) -> float | None:
    if len(a) < _FEWEST_TO_LEAN:
        return None
    a, b = a / np.abs(a).max(), b / np.abs(b).max()  # so that no square overflows
    cosine = a @ b / (np.linalg.norm(a) * np.linalg.norm(b))
    return round(float(cosine), 2) if np.isfinite(cosine) else None


def _rounded(number: float) -> float:
    return float(f"{min(number, 1e300):.3g}")
