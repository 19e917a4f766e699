"""Finds a step whose values leave the range of float16, where the target holds it in that dtype and is harmed.

A runtime may compute in more bits than the model says. So the answer that counts here is the trace's, in which each
step's result is stored in its own dtype.
"""

import bisect
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tensorparity._causes.below_noise import Hidden
from tensorparity._judge.comparison import distance
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.outcome import Diagnosis
from tensorparity._judge.verdict import Fault
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed, Node, Run
from tensorparity_core import catalogue
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD
from tensorparity_reports.results.compared import Culprit
from tensorparity_reports.results.coverage import Gap
from tensorparity_reports.results.model import Explanation

HALF = "float16"
OVERFLOW, UNDERFLOW = CAUSES = "overflow", "underflow"

_CHECK = "the range of float16"
_LARGEST = 65504.0
_TINY = 2.0**-20  # below it, float16 has four bits or fewer
_ALIKE = 0.05  # the share by which the sorted values of two partners may differ
_STEPS_IN_A_NORM = 4  # from its input to its variance


class Loss(NamedTuple):
    """A step of the source, and the target's float16 tensor that cannot hold its values."""

    cause: str
    source: Node
    target: Node
    what: str  # goes on from the step's name


def check(both: ModelPair, drawn: bool) -> Hidden:
    """`drawn` says that we made the inputs up. An overflow that the answer hides is then a hole, and no fault."""
    try:
        trace = both.target.trace
        if trace is None:
            return _untraced(both)
        if not any(map(_is_half, trace.nodes)):
            return Hidden()
        stored = measured(both, trace)
        if not stored.failed:
            return Hidden()
        is_hidden = stored.ratio > 2 * distance(stored.expectation, both.outputs)
        loss = _harmful(both, trace.nodes, stored, is_hidden)
    except Died as death:
        is_hole = HALF in (both.target.side.dtype, both.target.side.description.dtype)
        return Hidden(gaps=[Gap("check", _CHECK, f"the search for an overflow was cut short: {death}", is_hole)])
    if loss is None:
        return Hidden()
    culprit = Culprit(layer=loss.source.layer, op=loss.source.op, target=loss.target.where)
    message = f"{culprit.text} {loss.what}, and the target holds that in float16"
    if is_hidden and drawn:
        reason = f"on random inputs, {message}. Give real inputs, to see whether they do so too"
        return Hidden(gaps=[Gap("check", _CHECK, reason, True)])
    if is_hidden:
        message += f". This runtime hides it, but with each step stored in its dtype, {stored.comparison.message}"
    entry = catalogue.entry(loss.cause)
    diagnosis = Diagnosis(loss.cause, Explanation(summary=entry.summary, fix=entry.fix), culprit=culprit)
    return Hidden([Fault(stored.comparison.symptom or "values", message)], diagnosis=diagnosis)


def measured(both: ModelPair, run: Run) -> Measurement:
    """Another run of the target on the same inputs, by the noise of float16."""
    target = ModelCall(both.target.side, both.target.inputs, run)
    return ModelPair(both.source, target, both.pairing).measure(HALF)


def peak(node: Node) -> float:
    return 0.0 if node.ranks is None else float(np.abs(node.ranks).max())


def lost(node: Node, share: float = 0.0) -> tuple[str, str] | None:
    """What float16 would do to this tensor, as a cause and in words. More than `share` of it must underflow."""
    if node.ranks is None:
        return None
    if peak(node) > _LARGEST:
        return OVERFLOW, f"reaches {peak(node):.3g}"
    tiny = np.abs(node.ranks[(node.ranks != 0) & (np.abs(node.ranks) < _TINY)])
    return (UNDERFLOW, f"falls to {tiny.min():.3g}") if tiny.size > share * node.ranks.size else None


def _untraced(both: ModelPair) -> Hidden:
    side = both.target.side
    if HALF not in (side.dtype, side.description.dtype) or both.source.trace is None:
        return Hidden()
    large = [node for node in both.source.trace.nodes if node.fed and _reaches_up(node)]
    if not large:
        return Hidden()
    reason = f"{large[0].where} reaches {peak(large[0]):.3g} in the source, and the target's dtype there is unknown"
    return Hidden(gaps=[Gap("check", _CHECK, f"{reason}, as {both.target.why_no_trace}", side.can("tracing"))])


def _harmful(both: ModelPair, target: Sequence[Node], stored: Measurement, is_hidden: bool) -> Loss | None:
    source = both.source.trace.nodes if both.source.trace else []
    paired = list(_paired(source, target))
    first, tried = _first_to_harm(both, paired, stored)
    # The source cannot be changed inside a fused op, or where its tensors are read-only. Then the target must show it.
    is_evident = is_hidden or stored.comparison.symptom == "non-finite"
    found = [first] if first else []
    found += [loss for loss in _inside_norms(source, target) if loss.cause == OVERFLOW or is_evident]
    untried = [loss for loss in paired if loss.source.site not in tried]
    found += [loss for loss in untried if is_evident and _reaches_up(loss.target)]
    if found:
        return min(found, key=lambda loss: (loss.cause != OVERFLOW, source.index(loss.source)))
    harmless = {loss.target for loss in paired if loss not in untried}
    infinite = [node for node in target if _is_half(node) and _reaches_up(node) and node not in harmless]
    return Loss(OVERFLOW, infinite[0], infinite[0], "passes 65,504") if is_hidden and infinite else None


def _first_to_harm(both: ModelPair, losses: Sequence[Loss], stored: Measurement) -> tuple[Loss | None, set[str]]:
    """Gives ever more of these steps of the source the range of float16. It also returns the sites that took it."""
    tried: set[str] = set()

    @cache
    def harms(last: int) -> bool:
        outputs, limited = both.source.side.limited(both.source.inputs, [x.source.site for x in losses[: last + 1]])
        tried.update(limited)
        return distance(stored.expectation, outputs) > THRESHOLD / 2

    try:
        if losses and both.source_can_move and harms(len(losses) - 1):
            return losses[bisect.bisect_left(range(len(losses)), True, key=harms)], tried
    except Failed:
        return None, set()
    return None, tried


def _paired(source: Sequence[Node], target: Sequence[Node]) -> Iterator[Loss]:
    """The source's tensors that are out of range, where the target has what float16 makes of them."""
    halves = list(filter(_is_half, target))
    infinite = [node for node in halves if peak(node) > _LARGEST]
    for node in source:
        if node.dtype != HALF and (loss := lost(node)):
            cause, what = loss
            if partner := _partner(node, infinite if cause == OVERFLOW else halves):
                yield Loss(cause, node, partner, what)


def _inside_norms(source: Sequence[Node], target: Sequence[Node]) -> Iterator[Loss]:
    """A normalisation that is one op in the source may be written out in the target, with its squares in float16."""
    for norm in (node for node in source if "norm" in node.op.lower() and node.inputs):
        given = source[norm.inputs[0]]
        start = _partner(given, target)
        if start is None or peak(start) > _LARGEST:
            continue
        for step in filter(_is_half, _after(start, target)):
            is_sum = step.size < start.size and _in_range(step)[0] >= 0
            terms = start.size / step.size if is_sum else 1
            if _reaches_up(step) and terms * (2 * peak(given)) ** 2 > _LARGEST:
                yield Loss(OVERFLOW, norm, step, f"adds up the squares of values up to {peak(given):.3g}")
                break
            if is_sum and _in_range(step)[0] < _TINY:
                yield Loss(UNDERFLOW, norm, step, f"has a variance below {_TINY:.1g}")
                break


def _after(start: Node, nodes: Sequence[Node]) -> Iterator[Node]:
    """The nodes that are computed from this one within a few steps."""
    first = nodes.index(start)
    steps = {first: 0}
    for number, node in enumerate(nodes[first:], first):
        before = min((steps[other] for other in node.inputs if other in steps), default=_STEPS_IN_A_NORM)
        if before < _STEPS_IN_A_NORM:
            steps[number] = before + 1
            yield node


def _partner(node: Node, others: Sequence[Node]) -> Node | None:
    others = [other for other in others if other.size == node.size and other.ranks is not None]
    if node.ranks is None or not others:
        return None
    own = _in_range(node)
    apart = np.linalg.norm([_in_range(other) - own for other in others], axis=1)
    limit = _ALIKE * np.linalg.norm(own) + _TINY
    return others[int(apart.argmin())] if apart.min() <= limit else None


def _in_range(node: Node) -> Array:
    assert node.ranks is not None
    return np.clip(node.ranks.astype(np.float64), -_LARGEST, _LARGEST)


def _is_half(node: Node) -> bool:
    return node.dtype == HALF and node.ranks is not None


def _reaches_up(node: Node) -> bool:
    """Whether it holds NaN, or a positive value beyond float16. A mask's sentinel is negative."""
    return node.ranks is not None and bool(node.ranks[-1] > _LARGEST)
