"""The size of a failure, and whether a later failure is still the one that was accepted."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from tensorparity_core.array_files import Array
from tensorparity_core.expected import Expected, summarised, widen
from tensorparity_reports.results.model import Result, Size

_GROWTH = 2  # on the same inputs, where only the hardware's rounding can differ
_SHRINKAGE = 10  # a far smaller error is another fault, which the accepted one had hidden
_GROWTH_ON_OTHER_INPUTS = 5
_TURN = 0.5  # of `lean`, which runs from -1 to 1
_FEWEST_TO_LEAN = 64  # fewer elements can all err the same way by chance


def of_mismatch(
    expected: Mapping[str, Expected], outputs: Mapping[str, Array], failed: Sequence[str], changed: Sequence[str]
) -> Size:
    """`failed` names the outputs that are wrong, and `changed` the arguments that the call wrote into."""
    faults = [f"writes into {name}" for name in changed]
    ratio, unequal, difference = 0.0, 0, 0.0
    errors, values = [], []
    for name in failed:
        right, actual = expected[name], outputs.get(name)
        faults += [f"{name} {fault}" for fault in _faults_of_form(right, actual)]
        if actual is None:
            continue
        if actual.shape != right.value.shape:
            unequal += actual.size
            continue
        deviation = right.deviation(actual)
        measurable = np.isfinite(deviation)
        unequal += int((~measurable).sum())
        deviation = np.where(measurable, deviation, 0.0)
        ratio = max(ratio, summarised(deviation))
        with np.errstate(all="ignore"):
            gap = np.subtract(widen(actual), right.value, dtype=np.float64)
            if right.noise is None:
                difference = max(difference, float(np.abs(gap[np.isfinite(gap) & ~measurable]).max(initial=0.0)))
            else:
                wrong = deviation > 0
                errors.append(np.copysign(deviation, gap)[wrong])
                values.append((right.value / right.noise)[wrong])
    return Size(
        form="; ".join(faults),
        error_ratio=_rounded(ratio),
        lean=_lean(errors, values),
        unequal=unequal,
        difference=_rounded(difference),
    )


def of_exception(message: str) -> Size:
    """The message's first line, without the numbers, addresses and paths that vary from call to call."""
    words = message.partition("\n")[0].split()
    return Size(form=" ".join("_" if re.search(r"[\d/]", word) else word for word in words)[:120])


def accepted(result: Result) -> Size | None:
    """What a findings file stores of a result's size."""
    return result.size and replace(result.size, case=result.case, inputs=(result.inputs or "")[:8])


def holds(accepted: Size, result: Result) -> bool:
    """Whether the result is the accepted failure, at about its size."""
    now = result.size
    if now is None:  # a run folder from a release that measured only this
        return (result.error_ratio or 0.0) <= _GROWTH_ON_OTHER_INPUTS * accepted.error_ratio
    if now.form != accepted.form:
        return False
    measures = [
        (accepted.error_ratio, now.error_ratio),
        (accepted.unequal, now.unequal),
        (accepted.difference, now.difference),
    ]
    comparable = (result.inputs or "")[:8] == accepted.inputs and not result.varies
    if not comparable:
        # A named cause has reproduced this very answer, which says more than a size on other inputs does.
        return bool(result.cause) or all(new <= old * _GROWTH_ON_OTHER_INPUTS for old, new in measures)
    turned = now.lean is not None and accepted.lean is not None and abs(now.lean - accepted.lean) > _TURN
    return not turned and all(old / _SHRINKAGE <= new <= old * _GROWTH for old, new in measures)


def _faults_of_form(expected: Expected, actual: Array | None) -> Iterator[str]:
    """In words that hold for any seed, although some shapes follow from random lengths."""
    if actual is None:
        yield "is missing"
        return
    dtype = "integer" if actual.dtype.kind in "iu" else actual.dtype.name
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


def _lean(errors: list[Array], values: list[Array]) -> float | None:
    """The cosine between the errors and the right values."""
    if sum(map(len, errors)) < _FEWEST_TO_LEAN:
        return None
    with np.errstate(all="ignore"):
        error, value = (whole / np.abs(whole).max() for whole in map(np.concatenate, (errors, values)))
        cosine = error @ value / (np.linalg.norm(error) * np.linalg.norm(value))
    return round(float(cosine), 2) if np.isfinite(cosine) else None


def _rounded(number: float) -> float:
    return float(f"{min(number, 1e300):.3g}")
