"""The error along the model, and the layers that add most to it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tensorparity._locate.culprit import only_moves
from tensorparity._locate.pairing import NEAR, Match, is_telling
from tensorparity._subjects.process.model import Node
from tensorparity_core.expected import THRESHOLD
from tensorparity_reports.results.compared import Culprit, Share, Step

_MOST_SHARES = 10
_SURELY_A_PARTNER, _FAR_ABOVE = 0.1, 20
_HUGE = 1e30  # stands for an error that is not finite


class PairedStep(NamedTuple):
    step: Step
    partner: int | None  # a node of the other trace


def paired(
    nodes: Sequence[Node], matches: Mapping[int, Match], live: Collection[int], wrong: Collection[int]
) -> dict[int, Match]:
    """The matches that are real, one for each tensor of the target. `wrong` are the nodes after the culprit."""
    best: dict[int, int] = {}
    for number in sorted(live):
        match = matches.get(number)
        if match and nodes[number].fed and is_telling(nodes[number]):
            rival = best.get(match.partners[0])
            if rival is None or match.error < matches[rival].error:
                best[match.partners[0]] = number
    kept = [n for n in best.values() if matches[n].agrees or (n in wrong and matches[n].error < 4 * NEAR)]
    return dict(sorted({_origin(nodes, number, wrong): matches[number] for number in kept}.items()))


def _origin(nodes: Sequence[Node], number: int, wrong: Collection[int]) -> int:
    """The op that computed a node's values, which a reader would look for rather than a view of them."""
    while only_moves(nodes, number):
        inputs = [other for other in nodes[number].inputs if is_telling(nodes[other])]
        if len(inputs) != 1 or (inputs[0] in wrong) != (number in wrong) or nodes[number].weights:
            break
        number = inputs[0]
    return number


def steps(nodes: Sequence[Node], matches: Mapping[int, Match], culprit: int | None) -> list[PairedStep]:
    """An error far above both the culprit's and the last one's comes from a tensor that is merely the nearest."""
    ends = [matches[number].error for number in (culprit, max(matches, default=None)) if number is not None]
    found, most = [], max(_SURELY_A_PARTNER, _FAR_ABOVE * max(ends, default=0.0))
    for number, match in sorted(matches.items()):
        if match.error > most and not match.agrees:
            continue
        step = Step(
            layer=nodes[number].layer,
            op=nodes[number].op,
            error=short(match.error),
            noise=short(match.noise),
            wrong=number == culprit or not match.agrees,
            culprit=number == culprit,
        )
        found.append(PairedStep(step, next(iter(match.partners), None)))
    return found


def named(paired: Sequence[PairedStep], others: Sequence[Node], culprit: Culprit | None, swapped: bool) -> list[Step]:
    """Each step with its partner's place. Where the two are `swapped`, the others are the source's nodes."""
    found = []
    for step, partner in paired:
        other = None if partner is None else others[partner]
        if other and swapped:
            own = f"{step.layer} ({step.op})" if step.layer else step.op
            found.append(replace(step, layer=other.layer, op=other.op, target=own))
        else:
            blamed = culprit.target if culprit and step.culprit else None
            found.append(replace(step, target=other.where if other else blamed or ""))
    return found


def limit(ratio: float) -> float:
    """In noise, for a tensor on the way to outputs with this error ratio. A slight error is no larger there."""
    return min(max(math.sqrt(ratio), THRESHOLD / 4), THRESHOLD) if ratio > THRESHOLD else THRESHOLD


def short(share: float) -> float:
    """With the few digits that a report keeps."""
    return float(f"{share:.3g}") if math.isfinite(share) else _HUGE


def shares(nodes: Sequence[Node], matches: Mapping[int, Match]) -> list[Share]:
    """Errors add as squares, so a layer adds what its output has beyond the worst of its inputs."""
    reaching: dict[int, float] = {}
    added: Counter[str] = Counter()
    for number, node in enumerate(nodes):
        reaching[number] = max((reaching[other] for other in node.inputs), default=0.0)
        if number in matches and matches[number].error < NEAR:
            square = matches[number].error ** 2
            if node.weights:  # an op without any only shows the same error on another scale
                added[node.layer] += max(square - reaching[number], 0.0)  # type: ignore[assignment]
            reaching[number] = square
    total = sum(added.values())
    ranked = [(layer, square) for layer, square in added.most_common(_MOST_SHARES) if square]
    return [Share(layer=layer, error=math.sqrt(square), share=square / total) for layer, square in ranked]
