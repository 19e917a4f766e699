"""Gathers all that the judge needs to know of one answer of a target: its distance, its faults and its gaps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from tensorparity._causes.below_noise import Hidden
from tensorparity._causes.models import below_noise, overflow
from tensorparity._judge.comparison import Comparison
from tensorparity._judge.evidence import Evidence, weigh
from tensorparity._judge.models import figures, precision
from tensorparity._judge.models.measuring import NOISE, Measurement, ModelPair
from tensorparity._judge.verdict import Fault, Verdict, judge
from tensorparity._locate import narrow_parts
from tensorparity._locate.locating import Lead, TargetState
from tensorparity._locate.wrong_step import Followed
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.process.answer import Answer
from tensorparity._workloads.models import steps
from tensorparity_core.dtypes import WIDE
from tensorparity_core.expected import Expectation
from tensorparity_core.pace import Pace
from tensorparity_core.text import count, listed
from tensorparity_reports.results.compared import Culprit, OutputFigures
from tensorparity_reports.results.coverage import Coverage, Gap

_WIDE_DB = 100.0  # no computation in half precision comes this near
_VANISHING = 1e-4  # of the largest gradient
_FEW_LABELS, _MOST_LABELS = 16, 0.75


@dataclass(frozen=True, kw_only=True)
class Terms:
    dtype: str  # whose noise is allowed
    device: str
    min_snr: float | None
    own_target: bool  # the source is compared with itself
    derived: bool  # we made these inputs up
    drawn: bool  # the user gave no inputs, so even the first are random
    oracle: ModelOracle
    announce: Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Checked:
    """A verdict, with what was learnt on the way to it."""

    verdict: Verdict
    measured: Measurement
    evidence: Evidence
    figures: list[OutputFigures]
    snr: float | None
    narrowing: precision.Narrowing | None
    unsteady: Culprit | bool
    hidden: Hidden
    followed: Followed
    notes: list[str]


def check(both: ModelPair, state: TargetState, terms: Terms) -> Checked:
    """Raises Failed and Died."""
    first, state.seen, pace = not state.seen, True, Pace(terms.announce)
    unsteady = both.target.unsteadiness(terms.dtype) if first or state.unsteady else False
    state.unsteady = bool(unsteady)
    is_costly = terms.derived and not terms.oracle.is_small
    measured = both.clear_pass(terms.dtype) if is_costly and terms.dtype in WIDE and not state.differs else None
    if is_costly and terms.dtype in WIDE and precision.INTEGERS in (state.formats or ()):
        measured = measured or both.far_off(terms.dtype)
    measured = measured or both.measure(terms.dtype, terms.derived and state.differs)
    state.differs |= first and bool(measured.failed)
    shown = _figures(both, measured, terms.oracle.names)
    snr = figures.worst_snr([own for own in shown if both.values[own.name].dtype.kind == "f"] or shown)
    narrowing = _narrowing(both, measured, state, terms) if measured.failed and not unsteady else None
    notes = list(measured.notes)

    comparison, coverage = measured.comparison, measured.coverage
    if terms.derived:
        coverage = _no_fault_of_the_target(coverage, measured.expectation)
    if terms.min_snr is not None and snr is not None:
        comparison, coverage = _by_floor(both, comparison, coverage, narrowing, snr, terms.min_snr, notes)
    devices, strayed = list(filter(None, [both.target.answer.device])), both.target.answer.strayed
    evidence = weigh(Answer("returned", devices=devices, kernels=[[op, "cpu"] for op in strayed]), terms.device, ())
    gaps = [*evidence.gaps, *_doubts(both, snr, terms), *coverage.gaps, *both.pairing.gaps]
    faults = list(_faults(both, unsteady))
    if _is_wider(both, snr, terms.dtype) and not measured.failed:
        notes.append(f"It is far nearer than {terms.dtype} allows, so it computes in a wider dtype.")

    hidden, followed = Hidden(), Followed()
    is_fed = bool(both.target.side.feeding or both.target.side.backward)  # its trace shows too little for these
    if not (faults or is_fed) and _may_overflow(both, measured, narrowing, state, terms):
        hidden = overflow.check(both, terms.drawn)
        state.overflows |= bool(hidden.faults)
    narrow = narrowing.format if narrowing else terms.dtype
    is_settled = faults or hidden.faults or both.identical or comparison.symptom not in (None, "values")
    if narrow not in WIDE and not (is_settled or terms.own_target or (is_fed and not state.unrounded)):
        rounding = precision.INTEGERS if both.has_codes else narrow
        followed = steps.check(both, measured, rounding, state, is_costly, pace)
        faults += followed.faults
    is_clean = not (measured.failed or faults or hidden.faults)
    is_exact = state.unrounded and state.unrounded.is_exact  # float32 has shown all that could be below the noise
    if first and terms.dtype not in WIDE and measured.has_noise and is_clean and not (terms.own_target or is_exact):
        gaps += hidden.gaps
        hidden = below_noise.hidden_in(terms.oracle, Lead(both, measured, terms.dtype), terms.announce)
    if narrowing and narrow == precision.INTEGERS and not (faults or hidden.faults):
        comparison = replace(comparison, message=_what_it_costs(comparison, shown, followed, terms))
    if (hidden.faults or followed.faults) and not comparison.failed_outputs:
        comparison = replace(comparison, failed_outputs=list(both.outputs))
    if both.target.side.backward:
        gaps = [_unless_vanishing(gap, both, bool(is_exact)) for gap in gaps]
    coverage = msgspec.structs.replace(coverage, gaps=[*gaps, *followed.gaps, *hidden.gaps])
    return Checked(
        verdict=judge(comparison, coverage, [*faults, *hidden.faults]),
        measured=measured,
        evidence=evidence,
        figures=shown,
        snr=snr,
        narrowing=narrowing,
        unsteady=unsteady,
        hidden=hidden,
        followed=followed,
        notes=notes,
    )


def _figures(both: ModelPair, measured: Measurement, namer: figures.Namer) -> list[OutputFigures]:
    found = []
    for name, actual in measured.outputs.items():
        own = figures.measure(name, both.pairing.names[name], measured.expectation.outputs[name], actual, namer)
        ratio = measured.comparison.ratios.get(name) if measured.has_noise or both.identical else None
        found.append(msgspec.structs.replace(own, error_ratio=None if ratio is None else figures.finite(ratio)))
    return found


def _what_it_costs(comparison: Comparison, shown: list[OutputFigures], followed: Followed, terms: Terms) -> str:
    """The message for a quantised target in which no bug was found."""
    worst = min(shown, key=lambda own: own.snr_db or 0.0)
    if comparison.symptom not in (None, "values") or worst.snr_db is None:
        return comparison.message
    cost = f"quantising leaves {worst.snr_db:.1f} dB of signal to error in {worst.name}"
    parts = [cost if terms.min_snr is None else comparison.message]
    parts += [] if worst.kl_divergence is None else [f"a KL divergence of {worst.kl_divergence:.2g}"]
    parts += [f"another top label in {worst.changed_rows} of {count(worst.rows, 'row')}"] if worst.rows else []
    cost = f"{parts[0]}, with {listed(parts[1:])}" if parts[1:] else parts[0]
    if holes := [gap.reason for gap in followed.gaps if gap.hole]:
        return f"{cost}; a bug cannot be ruled out, since {holes[0]}"
    return cost if followed.gaps else f"every step and every weight is right; {cost}"


def _narrowing(both: ModelPair, measured: Measurement, state: TargetState, terms: Terms) -> precision.Narrowing | None:
    """Whether the target computes in fewer bits than it declares, and whether that explains its difference."""
    if state.formats is None:
        terms.announce("its outputs differ, so both models are traced")
        state.formats = both.narrow_formats
        state.narrow_parts = {name: narrow_parts.explanation(both.target, name) for name in state.formats}
    if precision.INTEGERS in state.formats and measured.comparison.symptom == "values":
        return precision.Narrowing(precision.INTEGERS, explains=True)
    half = precision.half_among(state.formats, terms.dtype)
    if half is None:
        return None
    coarse = both.measure(half)
    status = judge(coarse.comparison, coarse.coverage).status
    return None if status == "inconclusive" else precision.Narrowing(half, explains=status == "pass")


def _unless_vanishing(gap: Gap, both: ModelPair, has_twin: bool) -> Gap:
    """A gradient that drowns in its noise is no hole if it cancels out, as that of a key's bias does, or has a twin."""
    if gap.part != "output" or gap.name not in both.values:
        return gap
    sizes = {name: np.abs(array).max(initial=0.0) for name, array in both.values.items()}
    is_excused = has_twin or sizes[gap.name] < _VANISHING * max(sizes.values())
    return msgspec.structs.replace(gap, hole=False) if is_excused else gap


def _may_overflow(
    both: ModelPair, measured: Measurement, narrowing: precision.Narrowing | None, state: TargetState, terms: Terms
) -> bool:
    """Whether to trace the target for that. On a variation it only names a failure, and never makes one."""
    if terms.derived:
        unexplained = bool(measured.failed) and not (narrowing and narrowing.explains)
        return unexplained and (state.overflows or not state.differs)
    is_file = terms.own_target and not both.target.side.can("convert")  # whose float16 steps the source shares
    return terms.dtype == overflow.HALF or bool(measured.failed) or is_file or terms.oracle.is_small


def _no_fault_of_the_target(coverage: Coverage, expectation: Expectation) -> Coverage:
    """Inputs that we made up may draw no useful answer from the source, so most of their gaps are no holes."""
    lost = {gap.name for gap in coverage.holes if gap.name != NOISE and not _is_most_labels(gap, expectation)}
    gaps = [msgspec.structs.replace(gap, hole=False) if gap.name in lost else gap for gap in coverage.gaps]
    outputs = [] if "values" in lost else [name for name in coverage.outputs if name not in lost]
    return Coverage(outputs, coverage.elements, gaps)


def _is_most_labels(gap: Gap, expectation: Expectation) -> bool:
    """Whether more labels were excused as ties than chance or one silent row accounts for."""
    if gap.part != "elements" or (expected := expectation.outputs[gap.name]).noise is not None:
        return False
    return gap.elements >= max(_FEW_LABELS, _MOST_LABELS * expected.value.size)


def _by_floor(
    both: ModelPair,
    comparison: Comparison,
    coverage: Coverage,
    narrowing: precision.Narrowing | None,
    snr: float,
    floor: float,
    notes: list[str],
) -> tuple[Comparison, Coverage]:
    """--min-snr decides only where noise cannot: it never excuses a model whose arithmetic is in view."""
    target, others = both.target.side, [gap for gap in coverage.gaps if gap.name != NOISE]
    unknown = len(others) < len(coverage.gaps) and not comparison.symptom
    if not (unknown or comparison.symptom == "values"):
        return comparison, coverage
    if not (unknown or (narrowing and narrowing.explains) or target.description.recorded or not target.weights):
        notes.append("--min-snr does not apply, since nothing shows that it computes in fewer bits.")
        return comparison, coverage
    coverage = msgspec.structs.replace(coverage, gaps=others)
    if snr >= floor:
        return Comparison(
            comparison.ratio, None, f"its {snr:.1f} dB of signal to error meet --min-snr {floor:g}"
        ), coverage
    message = f"its {snr:.1f} dB of signal to error are below --min-snr {floor:g}"
    return replace(comparison, symptom="values", message=message), coverage


def _faults(both: ModelPair, unsteady: Culprit | bool) -> Iterator[Fault]:
    if unsteady:
        yield Fault("unrepeatable", unsteady_message("it", unsteady))
    changed = both.target.answer.changed
    if len(changed) > len(both.source.answer.changed):  # a source that works in place sets the example
        yield Fault("changed-input", f"the call wrote into its input {listed(changed)}")


def unsteady_message(who: str, where: Culprit | bool) -> str:
    place = f", starting at {where.text}" if isinstance(where, Culprit) else ""
    return f"{who} gives another answer on a second call{place}"


def _doubts(both: ModelPair, snr: float | None, terms: Terms) -> Iterator[Gap]:
    """A right answer is no pass for a mode or a dtype that did not give it."""
    if both.target.answer.doubt:
        yield Gap("check", "mode", both.target.answer.doubt, True)
    if terms.own_target and not terms.derived and _is_wider(both, snr, terms.dtype):
        yield Gap(
            "check", "dtype", f"its answer shows no rounding to {terms.dtype}, so it did not compute in that", True
        )


def _is_wider(both: ModelPair, snr: float | None, dtype: str) -> bool:
    floating = any(value.dtype.kind == "f" for value in both.values.values())
    wide_source = both.source.side.description.dtype in (None, *WIDE)
    return dtype not in WIDE and floating and wide_source and (snr or 0.0) > _WIDE_DB
