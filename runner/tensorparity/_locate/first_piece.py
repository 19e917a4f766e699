"""Finds the first wrong position of a target that was fed in pieces, and whether its cache is to blame."""

import bisect
import math
from dataclasses import replace

import numpy as np

from tensorparity._judge.models import figures
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Failed
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD, Expected
from tensorparity_reports.results.compared import Positions


def by_position(both: ModelPair, measured: Measurement, in_noise: bool = True) -> Positions:
    """Of the worst output at each position. There are no positions where no output has the right shape."""
    feeding = both.target.side.feeding
    assert feeding
    positions = list(feeding.kept or range(feeding.length))
    found = [
        [_at(place, expected, actual) for place in range(len(positions))]
        for name, expected in measured.expectation.outputs.items()
        if (actual := measured.outputs.get(name)) is not None
        and actual.shape == expected.value.shape
        and actual.shape[1:2] == (len(positions),)
    ]
    if not found:
        return Positions(positions=[], errors=[], error_ratios=[], starts=[])
    errors, ratios = np.max(found, axis=0).T.tolist()
    wrong = [position for position, ratio in zip(positions, ratios, strict=True) if ratio > THRESHOLD]
    return Positions(
        positions=positions,
        errors=[figures.finite(float(f"{error:.3g}")) for error in errors],
        error_ratios=[figures.finite(float(f"{ratio:.7g}")) for ratio in ratios] if in_noise else [],
        starts=feeding.starts[:-1],
        first_wrong=wrong[0] if wrong and in_noise and measured.failed else None,
    )


def _at(place: int, expected: Expected, actual: Array) -> tuple[float, float]:
    """The error as a share of the values, and as an error ratio."""
    index = np.s_[:, place : place + 1]
    here, answer = expected.at(index), actual[index]
    counted = (np.isfinite(here.value) | np.isfinite(answer)) & (True if here.judged is None else here.judged)
    decibels = figures.snr_db(here.value[counted], answer[counted])
    share = math.inf if decibels is None else 0.0 if decibels == figures.BEST_DB else 10 ** (-decibels / 20)
    return share, here.error_ratio(answer)


def narrowed(both: ModelPair, position: int | None, dtype: str) -> tuple[ModelPair, str]:
    """The pair to trace, and what to say. Its target is fed whole if it is wrong so too. Else one piece is traced."""
    source, target = both.source, both.target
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
    earliest = by_position(whole, whole.measure(dtype, differs=True)).first_wrong
    if earliest is not None and earliest <= position:
        return whole, f"{remark}, and it is wrong there without the cache too"
    source, target = (
        ModelCall(replace(own.side, feeding=own.side.feeding._replace(watched=piece)), own.inputs, own.answer)
        for own in (source, target)
        if own.side.feeding
    )
    return both.between(source, target), f"{remark}, and without the cache it is right there"
