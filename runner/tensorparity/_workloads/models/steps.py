"""Judges a target that computes in fewer bits by its steps and weights, since its outputs alone can hide a bug."""

import math
from dataclasses import replace

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._judge.models import figures, precision
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.verdict import Fault
from tensorparity._locate import locating, quantisation, wrong_step
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.wrong_step import Followed
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis
from tensorparity_core.text import count, ratio_text
from tensorparity_reports.results.compared import Culprit, Split
from tensorparity_reports.results.coverage import Gap

_SATURATING = "The integer kernels of some CPUs saturate, which weights of 7 bits avoid"
_OF_FOLDED_WEIGHTS = "bfloat16"  # a folded weight's rounding is known about as well as this dtype holds a number


def check(both: ModelPair, measured: Measurement, narrow: str, state: TargetState, first: bool) -> Followed:
    """`narrow` is a half dtype, or precision.INTEGERS. Raises Died."""
    if narrow == precision.INTEGERS:
        followed = _quantised(both, state, first)
    elif first and not both.target.side.compiled:
        followed = wrong_step.follow(both, measured if narrow == measured.dtype else both.measure(narrow))
    else:
        return Followed()
    gaps = [gap if gap.hole else _with_what_could_hide(gap, measured, narrow) for gap in followed.gaps]
    return replace(followed, gaps=gaps)


def _quantised(both: ModelPair, state: TargetState, first: bool) -> Followed:
    if state.dequantised is None:
        state.dequantised = quantisation.check_weights(both.source.side, both.target.side)
    weights = state.dequantised
    if weights.gaps and not weights.wrong:
        return Followed(gaps=weights.gaps if first else [])
    if not (first or weights.is_exact):
        return Followed()
    try:
        plain = quantisation.without_quantisation(both)
        followed = (
            _in_float32(plain, state)
            if weights.is_exact or weights.wrong
            else wrong_step.follow(plain, plain.measure(_OF_FOLDED_WEIGHTS))
        )
    except Failed as failure:
        return Followed(gaps=[Gap("check", wrong_step.CHECK, f"without its quantisation it raises {failure}", True)])
    if not first:
        return followed
    state.hypothesis = state.hypothesis or (_scaled(weights.gains, both) if followed.faults else ())
    located = followed.located
    located.details["split"] = Split(
        weights_db=_decibels(both.values, plain.values),
        runtime_db=_decibels(plain.outputs, both.outputs),
        bugs_db=_decibels(plain.values, plain.outputs) if followed.faults else None,
    )
    wrong = weights.wrong | {
        name: Fault("values", f"its {name}, which these inputs do not reach, is {gain:g} times the source's")
        for name, gain in weights.gains.items()
        if not _user_of(name, both)
    }
    if wrong and not followed.faults:  # these inputs do not reach the wrong values
        located.culprit = _user_of(next(iter(wrong)), both)
    traced = both.renamed(both.target.trace.outputs) if both.target.trace else both.outputs
    changed = wrong_step.changed_by_tracing(traced, both.outputs, both.values, 0.0)
    gaps = [*followed.gaps, *(Gap(gap.part, gap.name, f"{gap.reason}. {_SATURATING}", True) for gap in changed)]
    if weights.is_exact and not (wrong or followed.faults or gaps):
        located.notes.append(f"Its {count(weights.weights, 'quantised weight')} and all of its steps are right.")
    return replace(followed, faults=[*wrong.values(), *followed.faults], gaps=gaps)


def _in_float32(plain: ModelPair, state: TargetState) -> Followed:
    measured = plain.measure("float32")
    if not measured.failed:
        return Followed()
    lead = Lead(plain, measured, "float32")
    located = locating.of_mismatch(lead, state, rank=False, kind="without quantisation")
    return Followed(
        [Fault("values", f"without any quantisation, {measured.comparison.message}")], [], located, lead=lead
    )


def _scaled(gains: dict[str, float], both: ModelPair) -> Hypothesis:
    """The mistakes that those gains are. The search tries them first."""
    offers = [offer for offer in both.source.offers if offer.name == "weight-scale"] if gains else []
    spots = [(offer, spot) for offer in offers for spot in offer.places if spot.handle[0] in gains]
    return tuple(changes.suspect(offer, [spot]).at(gains[spot.handle[0]]) for offer, spot in spots)


def _user_of(weight: str, both: ModelPair) -> Culprit | None:
    users = [node for node in both.source.trace.nodes if weight in node.weights] if both.source.trace else []
    return Culprit(layer=users[0].layer, op=users[0].op, target=None) if users else None


def _decibels(right: Arrays, other: Arrays) -> float | None:
    """The signal to error of the worst floating output."""
    names = [
        n for n, array in right.items() if array.dtype.kind == "f" and n in other and other[n].shape == array.shape
    ]
    return min(filter(None, (figures.snr_db(right[name], other[name]) for name in names)), default=None)


def _with_what_could_hide(gap: Gap, measured: Measurement, narrow: str) -> Gap:
    """At the outputs alone, an error passes if it is within the limit, or below the quantisation's own."""
    shares = []
    for name, expected in measured.expectation.outputs.items():
        if expected.noise is not None and measured.has_noise and name in measured.outputs:
            shown = np.isfinite(expected.value) & (expected.value > -1e8)
            hiding = THRESHOLD * expected.noise
            if narrow == precision.INTEGERS and measured.outputs[name].shape == expected.value.shape:
                hiding = measured.outputs[name] - expected.value
            shares.append(float(np.linalg.norm(hiding[shown]) / (np.linalg.norm(expected.value[shown]) + 1e-300)))
    if not shares or not math.isfinite(max(shares)):
        return gap
    reason = f"{gap.reason}, so an error of up to {ratio_text(100 * max(shares))}% of an output could have hidden"
    return Gap(gap.part, gap.name, reason, False)
