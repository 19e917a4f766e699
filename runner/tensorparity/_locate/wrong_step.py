"""What following a target has shown: its wrong step, or how much of it the steps cover."""

import re
from dataclasses import dataclass, field

import numpy as np

from tensorparity._judge.models.figures import finite
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.outcome import Diagnosis
from tensorparity._judge.verdict import Fault
from tensorparity._locate import culprit, depth, locating
from tensorparity._locate.following import FollowedStep, Walk, Walker
from tensorparity._locate.locating import Lead
from tensorparity._locate.pairing import ancestors
from tensorparity._locate.tracing import Located
from tensorparity._locate.unrounding import Doubts, still_rounds
from tensorparity._oracles.models.padding import masks, past_the_lengths
from tensorparity._subjects.models.binding import first_row
from tensorparity._subjects.process.model import Arrays, Failed, Node
from tensorparity._subjects.process.remote.models.track import HIDDEN
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.text import count, ratio_text
from tensorparity_reports.results.compared import Culprit, Step
from tensorparity_reports.results.coverage import Gap

CHECK = "each step"


@dataclass(frozen=True)
class Followed:
    faults: list[Fault] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    located: Located = field(default_factory=Located)
    lead: Lead | None = None  # only with a fault
    walker: Walker | None = None  # these two only where the fault is a step's
    walk: Walk | None = None
    diagnosis: Diagnosis | None = None  # where the weights alone have shown the cause


def follow(both: ModelPair, measured: Measurement, doubts: Doubts | None = None) -> Followed:
    """By the noise of the dtype that it was measured in. Raises Died."""
    if not both.source_can_move:
        return _not_followed("the source cannot be run from its tensors")
    if untraced := next((side for side in (both.source, both.target) if not side.side.can("tracing")), None):
        return _not_followed(f"the loader of {untraced.side.name} cannot trace it")
    inputs = both.source.inputs if both.target.side.description.recorded else without_padding(both.source.inputs)
    try:
        walker = _walker(both, inputs, measured.dtype, doubts)
        walk, settled = walker.settled()
        if walk.wrong and doubts and not walker.coarseness and still_rounds(both):
            return _not_followed("it rounds values inside steps that cannot be traced")
        gaps = _tracing_changes(both, walker)
        if not walk.wrong:
            walker.release()
    except Failed as failure:
        return Followed(gaps=[Gap("check", CHECK, f"following it failed with {failure}", not failure.unsupported)])
    inner = [step for number, step in walk.by_node.items() if number not in walk.ends.values()]
    if not inner:
        return _not_followed("no inner tensor of it has a partner in the source")
    if not settled:
        gaps.append(Gap("check", CHECK, "experiments did not settle which of its tensors are the source's", True))
    how = {"step_limit": THRESHOLD, "followed": True, "of_twin": both.target.side.unrounded is not None}
    located = Located(details={"steps": _steps(walk, walker.target.nodes), **how})
    if not (settled and walk.wrong):
        worst = max(step.ratio for step in walk.steps.values())
        located.notes.append(
            f"It was followed in {count(len(walk.by_node), 'step')}. The worst has a ratio of {ratio_text(worst)}."
        )
        return Followed(gaps=gaps, located=located)
    step = walk.wrong[0]
    _name(step, walk, walker.target.nodes, located)
    lead = Lead(both, measured, measured.dtype, is_new=True)
    if is_long(step, walk):  # an op that is far off has no partner, and traces compared from the start show which
        traced = locating.traced(lead, rank=False, wrong=measured.failed or list(both.outputs))
        located = traced if traced.culprit and _lies_before(traced.culprit, step, walk) else located
    located.details["step_ratio"] = finite(step.ratio)
    place = f"the step at {located.culprit.text}" if located.culprit else f"the last step to {step.name}"
    message = f"on its own inputs, {place} has an error ratio of {ratio_text(step.ratio)} (the limit is {THRESHOLD:g})"
    return Followed([Fault("values", message)], gaps, located, lead, walker, walk)


def _walker(both: ModelPair, inputs: Arrays, dtype: str, doubts: Doubts | None) -> Walker:
    """On the first row, where the target's tensors are too large on all of them."""
    try:
        return Walker(both, inputs, dtype, doubts)
    except Failed as failure:
        if not failure.unsupported or (row := first_row(inputs)) is None:
            raise
        return Walker(both, row, dtype, doubts)


def without_padding(inputs: Arrays) -> Arrays:
    """Inside a correct port, padding may hold anything. So every position is made a real one."""
    whole = {name: np.full_like(inputs[name], beyond.shape[1]) for name, beyond in past_the_lengths(inputs).items()}
    for name in masks(inputs):
        rows = inputs[name].reshape(len(inputs[name]), -1)
        unpadded = rows[rows.min(axis=1) == rows.max(axis=1)]
        real = unpadded[0, 0] if len(unpadded) else "padding" not in name and rows.min() >= 0
        whole[name] = np.full_like(inputs[name], real)
    return inputs | whole


def _not_followed(reason: str) -> Followed:
    return Followed(gaps=[Gap("check", CHECK, reason, False)])


def _tracing_changes(both: ModelPair, walker: Walker) -> list[Gap]:
    same = all(np.array_equal(array, both.source.inputs[name]) for name, array in walker.inputs.items())
    right = both.values if same else both.source.outputs_for(walker.inputs)
    answer = both.outputs if same else both.renamed(both.target.outputs_for(walker.inputs))
    return changed_by_tracing(walker.outputs, answer, right, walker.roundoff)


def changed_by_tracing(traced: Arrays, answer: Arrays, right: Arrays, roundoff: float) -> list[Gap]:
    """A hole, if the ordinary answer is further from the traced one than the rounding of both explains."""
    for name, array in traced.items():
        if array.dtype.kind == "f" and array.shape == right[name].shape == answer[name].shape and array.size > 8:
            by_tracing, rounding = (_distance(array, other[name]) for other in (answer, right))
            if by_tracing > 4 * rounding + roundoff * _distance(right[name], 0 * right[name]):
                why = f"traced op by op it gives another {name}, so its steps are not those of an ordinary call"
                return [Gap("check", CHECK, why, True)]
    return []


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    shown = np.isfinite(first) & np.isfinite(second) & (first > HIDDEN)
    return float(np.linalg.norm(first[shown].astype(np.float64) - second[shown]))


def is_long(step: FollowedStep, walk: Walk) -> bool:
    """Whether several ops may be to blame for it."""
    return step.node is None or len(walk.computing.intersection(walk.span(step))) > 1


def _lies_before(found: Culprit, step: FollowedStep, walk: Walk) -> bool:
    nodes = [walk.nodes[number] for number in walk.span(step)]
    return any(node.op == found.op and node.layer.startswith(found.layer) for node in nodes)


def _suspects(step: FollowedStep, walk: Walk) -> list[int]:
    """The nodes of a wrong step that may be to blame. It ends early at an op whose kind has a partner elsewhere."""
    span = [number for number in walk.span(step) if number in walk.computing]
    shown = {_kind(walk.nodes[number]) for number, other in walk.by_node.items() if not other.is_wrong}
    lost = next((number for number in span if _kind(walk.nodes[number]) in shown), None)
    return span if lost is None else sorted(ancestors(walk.nodes, [lost]).intersection(span))


def _kind(node: Node) -> str:
    """The same op in the same place of any block."""
    layer, _, rest = node.site.partition("|")
    return re.sub(r"\d+", "", layer) + rest


def _name(step: FollowedStep, walk: Walk, others: list[Node], located: Located) -> None:
    nodes = [walk.nodes[number] for number in _suspects(step, walk)]
    if not nodes:
        return
    partner = others[step.partner] if step.partner is not None and nodes[-1] is walk.nodes[step.node or 0] else None
    located.culprit = Culprit(
        layer=culprit.common_layer(nodes), op=nodes[-1].op, target=partner.where if partner else None
    )
    located.details |= {"call": nodes[-1].call, "target_call": partner.call if partner else ""}
    if len(walk.wrong) > 1:
        located.notes.append(f"{len(walk.wrong):,} of its {len(walk.steps):,} steps are wrong.")


def _steps(walk: Walk, others: list[Node]) -> list[Step]:
    return [
        Step(
            layer=walk.nodes[number].layer,
            op=walk.nodes[number].op,
            error=depth.short(step.error),
            noise=depth.short(step.allowed / THRESHOLD),
            wrong=step.is_wrong,
            culprit=step in walk.wrong[:1],
            target="" if step.partner is None else others[step.partner].where,
        )
        for number, step in walk.by_node.items()
    ]
