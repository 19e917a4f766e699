"""Finds the first wrong position of a target that was fed in pieces, and whether its cache is to blame."""

import bisect
from dataclasses import replace

import numpy as np

from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Failed
from tensorparity_core.expected import THRESHOLD


def first_wrong(both: ModelPair, measured: Measurement) -> int | None:
    """None where no output has the right shape."""
    assert both.target.side.feeding
    wrong, kept = [], both.target.side.feeding.kept
    for name in measured.failed:
        expected, actual = measured.expectation.outputs[name], measured.outputs.get(name)
        if actual is not None and actual.shape == expected.value.shape:
            is_right = (expected.deviation(actual) <= THRESHOLD).all(axis=(0, *range(2, actual.ndim)))
            wrong += np.flatnonzero(~is_right).tolist()
    if not wrong:
        return None
    return min(wrong) if kept is None else kept[min(wrong)]


def narrowed(both: ModelPair, measured: Measurement) -> tuple[ModelPair, str]:
    """The pair to trace, and what to say. Its target is fed whole if it is wrong so too. Else one piece is traced."""
    source, target, position = both.source, both.target, first_wrong(both, measured)
    assert source.side.feeding
    assert target.side.feeding
    if position is None:
        return both, ""
    feeding = target.side.feeding
    piece = bisect.bisect(feeding.starts, position) - 1
    among = "" if feeding.kept is None else f" of the {len(feeding.kept)} that were compared"
    remark = f"the first wrong position{among} is {position}, in piece {piece + 1} of {len(feeding.pieces)}"
    try:
        uncached = ModelCall(replace(target.side, feeding=source.side.feeding), target.inputs)
    except Failed:
        return both, remark
    whole = both.between(source, uncached).paired_anew()
    if (
        earliest := first_wrong(whole, whole.measure(measured.dtype, differs=True))
    ) is not None and earliest <= position:
        return whole, f"{remark}, and it is wrong there without the cache too"
    source, target = (
        ModelCall(replace(own.side, feeding=own.side.feeding._replace(watched=piece)), own.inputs, own.answer)
        for own in (source, target)
        if own.side.feeding
    )
    return both.between(source, target), f"{remark}, and without the cache it is right there"
