"""The error along the model, and the layers that add most to it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from tensorparity._locate.pairing import NEAR, Match, is_telling
from tensorparity._subjects.process.model import Node
from tensorparity_reports.results.compared import Share, Step

_MOST_STEPS, _MOST_SHARES = 300, 10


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
    return {number: matches[number] for number in sorted(kept)}


def steps(nodes: Sequence[Node], matches: Mapping[int, Match], culprit: int | None) -> list[Step]:
    """Of a long model, the worst of each stretch."""
    numbers = sorted(matches)
    width = math.ceil(len(numbers) / _MOST_STEPS) or 1
    stretches = [numbers[start : start + width] for start in range(0, len(numbers), width)]
    chosen = [max(part, key=lambda n: (n == culprit, matches[n].error / matches[n].noise)) for part in stretches]
    return [
        Step(
            layer=nodes[number].layer,
            op=nodes[number].op,
            error=float(f"{matches[number].error:.3g}"),
            noise=float(f"{matches[number].noise:.3g}"),
            wrong=number == culprit or not matches[number].agrees,
            culprit=number == culprit,
        )
        for number in chosen
    ]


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
