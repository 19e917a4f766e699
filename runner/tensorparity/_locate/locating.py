"""Finds where a target goes wrong, once the judge has given its verdict. Nothing here changes a status."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from tensorparity._judge.comparison import distance
from tensorparity._judge.models.figures import finite
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._locate import backward_pass, depth, first_piece
from tensorparity._locate.tracing import Located, Tracing
from tensorparity._locate.unrounding import Unrounded
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.binding import Misfit, first_row
from tensorparity._subjects.process.model import Failed
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis
from tensorparity_core.text import ratio_text
from tensorparity_reports.results.compared import Culprit
from tensorparity_reports.results.model import Explanation

_BACKWARD = "backward pass"
_UNLIKE = 100  # a later failure that is so many times larger than all before it gets a search of its own


@dataclass
class TargetState:
    """What one target has shown on earlier inputs, in one dtype and mode."""

    seen: bool = False
    passed_first: bool = False
    broken: bool = False  # it failed to answer the user's inputs
    narrow: bool = False  # it has fewer bits than it declares
    differs: bool = False  # on the first inputs, by more than rounding
    has_bug: bool = False  # beside its rounding
    unsteady: bool = False
    overflows: bool = False  # or underflows, on some inputs
    formats: set[str] | None = None  # the narrow ones that it computes in
    narrow_parts: dict[str, Explanation | None] = field(default_factory=dict)  # by each of those
    searched: dict[str | None, tuple[float, Culprit | None]] = field(default_factory=dict)  # by symptom, with its ratio
    hypothesis: Hypothesis = ()  # the cause of its failures so far
    gradient_cause: Hypothesis = ()
    failed: set[str] = field(default_factory=set)  # the names of the inputs on which it did not pass
    is_shrunk: bool = False  # its smallest failing shapes have been sought
    unrounded: Unrounded | None = None
    mended: str | None = None  # the target's op, where that cause was found by changing it
    clues: list[str] = field(default_factory=list)

    def corrected(self, culprit: Culprit | None, better: Culprit) -> Culprit:
        """Later failures get the better one too."""
        self.searched = {
            kind: (ratio, better if own == culprit else own) for kind, (ratio, own) in self.searched.items()
        }
        return better


@dataclass
class Lead:
    """What the search for a cause starts from."""

    both: ModelPair
    measured: Measurement
    dtype: str
    narrowed: str | None = None  # a half dtype that the target computes in, although it declares a wider one
    is_new: bool = False  # no earlier failure was like it
    tracing: Tracing | None = None
    reversal: backward_pass.Reversal | None = None

    @property
    def is_in_pieces(self) -> bool:
        """Whether the target is wrong only with its cache."""
        feeding = self.both.target.side.feeding
        return feeding is not None and feeding.watched is not None


def of_mismatch(lead: Lead, state: TargetState, rank: bool, kind: str = "") -> Located:
    """A failure like an earlier one gets that one's culprit. `rank` asks for the layers that add most error.

    Failures are alike if they have one `kind`, which is their symptom by default.
    """
    target, measured = lead.both.target.side, lead.measured
    if target.backward:
        found = _in_backward_pass(lead, state)
    elif target.feeding:
        positions = first_piece.by_position(lead.both, measured)
        lead.both, remark = first_piece.narrowed(lead.both, positions.first_wrong, measured.dtype)
        found = _once(lead, state, rank, f"{kind} in pieces" if lead.is_in_pieces else kind)
        found.remark, found.details["positions"] = remark, positions
    else:
        found = _once(lead, state, rank, kind)
    if target.unrounded is not None:
        found.remark = "; ".join(filter(None, [found.remark, worst_output(measured)]))
        found.details["twin_ratio"] = finite(measured.ratio)
    return found


def worst_output(measured: Measurement) -> str:
    """A message gives the first wrong output's ratio, and a result has the largest. This goes on from the message."""
    ratios = {name: measured.comparison.ratios.get(name, math.inf) for name in measured.failed}
    if not (ratios and measured.has_noise and math.isfinite(ratios[measured.failed[0]])):
        return ""
    worst = max(ratios, key=ratios.__getitem__)
    if not math.isfinite(ratios[worst]):
        return f"NaN or infinity differs in {worst}" if measured.comparison.symptom == "non-finite" else ""
    first, largest = ratio_text(ratios[measured.failed[0]]), ratio_text(ratios[worst])
    return "" if first == largest else f"the worst is {worst}, at {largest} times"


def _in_backward_pass(lead: Lead, state: TargetState) -> Located:
    if _BACKWARD in state.searched:
        return Located(state.searched[_BACKWARD][1])
    lead.reversal, lead.is_new = backward_pass.locate(lead.both, lead.measured, lead.dtype), True
    state.searched[_BACKWARD] = lead.measured.ratio, lead.reversal.located.culprit
    return lead.reversal.located


def _once(lead: Lead, state: TargetState, rank: bool, kind: str) -> Located:
    symptom, ratio = kind or lead.measured.comparison.symptom, lead.measured.ratio
    earlier, culprit = state.searched.get(symptom, (0.0, None))
    if earlier and not ratio > _UNLIKE * earlier:
        return Located(culprit)
    state.searched[symptom] = ratio, None
    found, lead.is_new = traced(lead, rank), True
    if not rank and lead.tracing and not lead.tracing.agreeing:
        found = _on_one_row(lead) or found
    state.searched[symptom] = ratio, found.culprit
    return found


def of_unsteadiness(lead: Lead, where: Culprit) -> Located:
    """The source's name for the place, where the target has another."""
    trace = lead.both.source.trace
    if not (trace and lead.measured.failed) or any(node.layer == where.layer for node in trace.nodes):
        return Located(where)
    found = traced(lead, rank=False)
    found.culprit = replace(found.culprit or where, target=where.target)
    return found


def traced(lead: Lead, rank: bool, wrong: Sequence[str] | None = None) -> Located:
    """Traces both models, and leaves their pairing in the lead. The `wrong` outputs are by default those that fail."""
    both, measured = lead.both, lead.measured
    source, target = both.source, both.target
    if not (source.trace and target.trace):
        untraced = target if source.trace else source
        return _untraced(f"The inside of {untraced.side.name} is unknown, as {untraced.why_no_trace}.")
    stepped = both.renamed(target.trace.outputs)
    if (
        measured.failed
        and stepped.keys() == both.values.keys()
        and distance(measured.expectation, stepped) <= THRESHOLD
    ):
        remark = "run op by op it is right, so compiling or optimising it is to blame"
        return Located(remark=remark, details={"untraced": "Traced op by op, it does not make this error."})
    swapped = not both.source_can_move
    names = both.pairing.names if swapped else {name: name for name in measured.expectation.outputs}
    guide, other = (target, source) if swapped else (source, target)
    if guide.side.description.recorded:
        return _untraced("Neither side can be run, so the noise of inner tensors is unknown.")
    tracing = Tracing(guide, other, lead.dtype, measured.ratio, swapped)
    lead.tracing = None if swapped else tracing
    found = tracing.diagnose(
        list(names.values()), [names[name] for name in (measured.failed if wrong is None else wrong)], rank
    )
    steps = depth.named(
        found.details["steps"], (source.trace if swapped else target.trace).nodes, found.culprit, swapped
    )
    found.details |= {
        "steps": steps,
        "step_limit": depth.limit(measured.ratio),
        "of_twin": target.side.unrounded is not None,
        "culprit_weights": [name.removeprefix("weight ") for name in found.arrays if name.startswith("weight ")],
    }
    if not steps[1:]:
        found.details["untraced"] = "The two models have too few inner tensors in common."
    return found


def _untraced(why: str) -> Located:
    return Located(notes=[why], details={"untraced": why})


def _on_one_row(lead: Lead) -> Located | None:
    """A port that loops over the batch has no tensor in common with the source, unless the batch is one row.

    Where that helps, the lead moves to this row.
    """
    source, target, row = lead.both.source, lead.both.target, first_row(lead.both.source.inputs)
    if row is None or target.side.description.recorded:
        return None
    try:
        both = ModelPair(ModelCall(source.side, row), ModelCall(target.side, row), lead.both.pairing)
    except (Failed, Misfit):
        return None
    alone = Lead(both, both.measure(lead.dtype), lead.dtype)
    found = traced(alone, rank=False) if alone.measured.failed else None
    if not (found and alone.tracing and alone.tracing.agreeing):
        return None
    lead.both, lead.measured, lead.tracing = both, alone.measured, alone.tracing
    found.notes.insert(0, "No inner tensor agreed on the whole batch, so its first row was traced.")
    return found
