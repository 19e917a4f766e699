"""Judges a target that computes in fewer bits by its steps and weights, since its outputs alone can hide a bug."""

import math
from dataclasses import replace

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._judge.models import figures
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.models.precision import INTEGERS
from tensorparity._judge.outcome import Diagnosis
from tensorparity._judge.verdict import Fault
from tensorparity._locate import locating, unrounding, wrong_step
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.unrounding import Unrounded
from tensorparity._locate.wrong_step import Followed
from tensorparity._oracles.models import noise, padding
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity_core import blocks, catalogue
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.pace import Pace
from tensorparity_core.suspects import Hypothesis
from tensorparity_core.text import count, listed, ratio_text
from tensorparity_reports.results.compared import Culprit, Split
from tensorparity_reports.results.coverage import Gap
from tensorparity_reports.results.model import Explanation

_SATURATING = (
    "This CPU's integer kernels saturate. Without that, its signal to error is {:.1f} dB. Weights of 7 bits avoid it."
)
_OF_A_TWIN = "float16"  # one that is not exact is followed by a share of this dtype's noise
_SOMEWHAT_MORE, _MUCH_MORE = 4, 32  # times the error of such a twin on the first inputs
_LEAST_SHARE = 1 / 32
_NEGLIGIBLE = 0.05  # a larger share comes from what the measure excuses, such as padding
_OF_WEIGHTS = "weights"
_ONLY_FIRST = "only the first inputs are followed"
_UNROUNDED = "without its rounding"


def check(
    both: ModelPair, measured: Measurement, narrow: str, state: TargetState, is_costly: bool, pace: Pace
) -> Followed:
    """`narrow` is a half dtype, or INTEGERS. Only the first call checks the weights and follows it. Raises Died.

    Where the source `is_costly`, one run for the noise may show that the twin passes.
    """
    first = state.unrounded is None
    known = state.unrounded = state.unrounded or unrounding.check_weights(both, narrow, pace)
    if not first and known.passed and known.processes != unrounding.processes(both):  # one has been started anew
        again = unrounding.check_weights(both, narrow, pace)
        known = state.unrounded = replace(again, is_exact=known.is_exact, is_smooth=known.is_smooth, usual=known.usual)
    has_failed = _UNROUNDED in state.searched
    try:
        if first:
            pace("comparing the two step by step")
            followed = _thoroughly(both, measured, narrow, known, state)
        elif known.is_exact and (known.is_whole or has_failed if narrow == INTEGERS else not has_failed):
            followed = _in_float32(known.pair(both), state, is_costly) or _only_at_outputs(
                "its twin still rounds on these inputs"
            )
        elif known.usual and not state.has_bug:
            followed = _as_near_as_at_first(known.pair(both), known.usual, state)
        else:
            followed = Followed(gaps=known.gaps) if known.gaps and narrow == INTEGERS else _only_at_outputs(_ONLY_FIRST)
        if known.is_smooth and not followed.faults:
            followed = replace(followed, faults=_leaks(known, both))
    except Failed as failure:
        followed = Followed(gaps=[Gap("check", wrong_step.CHECK, f"{_UNROUNDED} it raises {failure}", True)])
    followed = _with_wrong_weights(followed, known, both, state)
    state.has_bug |= bool(followed.faults)
    is_black_box = first and not (followed.faults or "steps" in followed.located.details)
    if not (is_black_box and followed.gaps) or followed.gaps[0].hole:
        return followed
    return replace(followed, gaps=[_with_what_could_hide(followed.gaps[0], measured, narrow), *followed.gaps[1:]])


def _with_wrong_weights(followed: Followed, known: Unrounded, both: ModelPair, state: TargetState) -> Followed:
    """They are the cause if nothing else is wrong: the source has taken them, or these inputs do not reach them."""
    if not known.wrong:
        return followed
    names = [weight.name for weight in both.source.side.weights if weight.name in known.wrong]
    others = f", and {count(len(names) - 1, 'more weight')} too" if names[1:] else ""
    faults = [Fault("values", known.wrong[names[0]] + others), *followed.faults]
    if followed.faults:
        return replace(followed, faults=faults)
    followed.located.culprit = state.searched.get(_OF_WEIGHTS, (0.0, None))[1] or _user_of(names[0], both)
    state.searched[_OF_WEIGHTS] = 0.0, followed.located.culprit
    entry = catalogue.entry("weights-differ", weights=listed(names, 3))
    diagnosis = Diagnosis(
        entry.name, Explanation(summary=entry.summary, fix=entry.fix), culprit=followed.located.culprit
    )
    return replace(followed, faults=faults, diagnosis=diagnosis)


def _only_at_outputs(reason: str) -> Followed:
    return Followed(gaps=[Gap("check", wrong_step.CHECK, reason, False)])


def _thoroughly(both: ModelPair, measured: Measurement, narrow: str, known: Unrounded, state: TargetState) -> Followed:
    if narrow == INTEGERS and known.gaps and not known.wrong:
        return Followed(gaps=known.gaps)
    plain = known.pair(both) if known.twin else None
    followed = exact = _in_float32(plain, state) if plain and known.is_exact else None
    known.is_smooth = bool(plain and not known.is_exact and not unrounding.still_rounds(plain))
    known.is_exact = exact is not None
    if plain and followed is None and (narrow == INTEGERS or known.is_smooth):
        followed = wrong_step.follow(plain, of_the_twin := plain.measure(_OF_A_TWIN), known.doubts)
        if known.is_smooth and "steps" in followed.located.details and not followed.faults:
            known.usual = of_the_twin.rounded_ratio, _largest_share(plain)
        elif known.is_smooth and narrow == INTEGERS and of_the_twin.failed and not followed.faults:
            why = f"{_UNROUNDED} it still differs from the source, and its steps cannot be followed to say why"
            followed = replace(followed, gaps=[Gap("check", wrong_step.CHECK, why, True), *followed.gaps])
    plain = plain if followed else None  # a twin that still rounds has shown nothing
    if followed is None or (narrow != INTEGERS and not (followed.faults or known.wrong)):
        holes = [gap for gap in followed.gaps if gap.hole] if followed else []
        followed = wrong_step.follow(both, measured if narrow == measured.dtype else both.measure(narrow))
        followed = replace(followed, gaps=[*followed.gaps, *holes])
    state.hypothesis = state.hypothesis or (_scaled(known.gains, both) if followed.faults else ())
    located, unreached = followed.located, _unreached_gains(known, both)
    in_twin = followed.lead is not None and followed.lead.both.target.side.unrounded is not None
    if in_twin or ((plain or known.passed) and not (followed.faults or known.wrong or known.gaps)):
        located.details["split"] = _split(both, measured, plain, narrow, known, in_twin)
    gaps = [*followed.gaps, *known.gaps, *(_tracing_changes(both, located.notes) if narrow == INTEGERS else ())]
    if exact and not (known.wrong or unreached or followed.faults):
        weights = f" Its {count(len(known.passed), 'rounded weight')} fit the source's." if known.passed else ""
        located.notes.append(f"{_UNROUNDED.capitalize()} it agrees with the source as a float32 model does.{weights}")
    return replace(followed, faults=[*unreached.values(), *followed.faults], gaps=gaps)


def _in_float32(plain: ModelPair, state: TargetState, is_costly: bool = False) -> Followed | None:
    """None where the twin still rounds, so that its difference shows nothing."""
    measured = (is_costly and plain.clear_pass("float32")) or plain.measure("float32", _UNROUNDED in state.searched)
    if not measured.failed:
        return Followed()
    if _UNROUNDED not in state.searched and unrounding.still_rounds(plain):
        return None
    lead = Lead(plain, measured, "float32")
    located = locating.of_mismatch(lead, state, rank=False, kind=_UNROUNDED)
    return Followed([Fault("values", f"{_UNROUNDED}, {measured.comparison.message}")], [], located, lead=lead)


def _as_near_as_at_first(plain: ModelPair, usual: tuple[float, float], state: TargetState) -> Followed:
    """For a twin that differs only by the rounding of a few weights, such as folded biases, on any inputs."""
    if _largest_share(plain) <= _SOMEWHAT_MORE * usual[1] < _NEGLIGIBLE:
        return Followed()
    measured = plain.by_a_share(_OF_A_TWIN, max(_MUCH_MORE * usual[0] / THRESHOLD, _LEAST_SHARE))
    if not measured.failed:
        return Followed()
    lead = Lead(plain, measured, _OF_A_TWIN)
    located = locating.of_mismatch(lead, state, rank=False, kind=_UNROUNDED)
    return Followed([Fault("values", f"{_UNROUNDED}, {measured.comparison.message}")], [], located, lead=lead)


def _largest_share(plain: ModelPair) -> float:
    """The largest difference, over the usual size of its output. It takes no run for the noise."""
    shares = [0.0]
    for name, right in plain.values.items():
        if name not in plain.outputs or plain.outputs[name].shape != right.shape:
            return math.inf
        if not noise.identical({name: right}, plain.outputs):
            parts = blocks.zipped(plain.outputs[name], right)
            apart = np.max([np.abs(a[a != b].astype(np.float64) - b[a != b]).max(initial=0.0) for a, b in parts])
            usual = np.median(np.abs(blocks.sample(right)))
            shares.append(float(np.nan_to_num(apart / (usual + 1e-30), nan=math.inf)))
    return max(shares)


def _leaks(known: Unrounded, both: ModelPair) -> list[Fault]:
    """Following has no padding. But what the source's mask hides must not move a twin that rounds nothing."""
    if (hidden := padding.hidden(both.source.inputs)) is None or both.target.side.feeding:
        return []
    plain, inputs = known.pair(both), both.source.inputs
    theirs = padding.leaking(lambda own: plain.renamed(plain.target.outputs_for(own)), inputs, plain.outputs, hidden)
    if not theirs or padding.leaking(both.source.outputs_for, inputs, both.values, hidden):
        return []
    return [Fault("values", f"{_UNROUNDED}, what the padding holds reaches {listed(theirs)}")]


def _split(
    both: ModelPair, measured: Measurement, plain: ModelPair | None, narrow: str, known: Unrounded, has_bugs: bool
) -> Split:
    """Without a twin there is no bug. A target that we convert has a twin whose weights are not rounded."""
    inputs = both.source.inputs
    rounded, unrounded = (plain.values, plain.outputs) if plain else (known.source.call(inputs).outputs, None)
    if plain and narrow != INTEGERS and not known.passed:
        rounded = replace(both.source.side, rounding=narrow).call(inputs).outputs
        unrounded = both.renamed(replace(plain.target.side, rounding=narrow).call(inputs).outputs)
    elif plain and plain.target.side.rounding:  # its twin has the source's values for a tied weight
        unrounded = both.renamed(replace(plain.target.side, rounding=None).call(inputs).outputs)
        floats = [n for n, own in plain.outputs.items() if own.dtype.kind == "f" and own.shape == rounded[n].shape]
        rounded = {name: rounded[name] + (unrounded[name] - plain.outputs[name]) for name in floats}

    def decibels(*sides: Arrays) -> float | None:
        """Of the elements that are judged, so that padding counts no more than in the whole difference."""
        masks = {name: own.judged for name, own in measured.expectation.outputs.items() if own.judged is not None}
        right, other = (
            {
                name: own[masks[name]] if name in masks and own.shape == masks[name].shape else own
                for name, own in side.items()
            }
            for side in sides
        )
        return _decibels(right, other)

    return Split(
        weights_db=decibels(both.values, rounded),
        runtime_db=decibels(unrounded or rounded, both.outputs),
        bugs_db=decibels(plain.values, plain.outputs) if plain and has_bugs else None,
    )


def _tracing_changes(both: ModelPair, notes: list[str]) -> list[Gap]:
    """A difference that the runtime's exact kernels take away is the runtime's own rounding."""
    target = both.target
    traced = both.renamed(target.trace.outputs) if target.trace else both.outputs
    gaps = wrong_step.changed_by_tracing(traced, both.outputs, both.values, 0.0)
    if gaps and target.side.can("unsaturated"):
        exact = both.renamed(target.side.ask("unsaturated", inputs=target.side.feeds(target.inputs))["outputs"])
        if not wrong_step.changed_by_tracing(traced, exact, both.values, 0.0):
            notes.append(_SATURATING.format(_decibels(both.values, exact) or math.inf))
            return []
    return gaps


def _unreached_gains(known: Unrounded, both: ModelPair) -> dict[str, Fault]:
    nodes = both.source.trace.nodes if both.source.trace else []
    return {
        name: Fault("values", f"its {name}, which these inputs do not reach, is {gain:g} times the source's")
        for name, gain in known.gains.items()
        if any(node.weights for node in nodes) and not _user_of(name, both)
    }


def _scaled(gains: dict[str, float], both: ModelPair) -> Hypothesis:
    """The mistakes that those gains are. The search tries them first."""
    offers = [offer for offer in both.source.offers if offer.name == "weight-scale"] if gains else []
    spots = [(offer, spot) for offer in offers for spot in offer.places if spot.handle[0] in gains]
    return tuple(changes.suspect(offer, [spot]).at(gains[spot.handle[0]]) for offer, spot in spots)


def _user_of(weight: str, both: ModelPair) -> Culprit | None:
    users = [node for node in both.source.trace.nodes if weight in node.weights] if both.source.trace else []
    return Culprit(layer=users[0].layer, op=users[0].op, target=None) if users else None


def _decibels(right: Arrays, other: Arrays) -> float | None:
    """The signal to error of the worst floating output. None where they are all equal."""
    floats = [n for n, array in right.items() if array.dtype.kind == "f" and n in other]
    names = [n for n in floats if other[n].shape == right[n].shape and not np.array_equal(other[n], right[n])]
    return min(filter(None, (figures.snr_db(right[name], other[name]) for name in names)), default=None)


def _with_what_could_hide(gap: Gap, measured: Measurement, narrow: str) -> Gap:
    """At the outputs alone, an error passes if it is within the limit, or below the quantisation's own."""
    shares = []
    for name, expected in measured.expectation.outputs.items():
        if expected.noise is not None and measured.has_noise and name in measured.outputs:
            value, hiding = blocks.sample(expected.value), THRESHOLD * blocks.sample(expected.noise)
            if narrow == INTEGERS and measured.outputs[name].shape == expected.value.shape:
                hiding = blocks.sample(measured.outputs[name]) - value
            shown = np.isfinite(value) & (value > -1e8)
            shares.append(float(np.linalg.norm(hiding[shown])) / (float(np.linalg.norm(value[shown])) + 1e-300))
    if not shares or not math.isfinite(max(shares)):
        return gap
    reason = f"{gap.reason}, so an error of up to {ratio_text(100 * max(shares))}% of an output could have hidden"
    return Gap(gap.part, gap.name, reason, False)
