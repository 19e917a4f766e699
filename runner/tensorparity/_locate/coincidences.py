"""Among thousands of tensors that differ only slightly, a wrong one may agree with some other by chance.

It would clear every op before it, and so the culprit too.
"""

from collections.abc import Mapping, Sequence

from tensorparity._locate.pairing import Match, ancestors
from tensorparity._subjects.process.model import Node

_SLIGHT = 0.01  # an error
_MANY = 8  # ops


def without_coincidences(
    agreeing: set[int], source: Sequence[Node], target: Sequence[Node], matches: Mapping[int, Match]
) -> set[int]:
    agreeing = agreeing - _recurring(agreeing, matches)
    return agreeing - _alone(agreeing, source, target, matches)


def _recurring(agreeing: set[int], matches: Mapping[int, Match]) -> set[int]:
    """The tensors that only come back near a much earlier one, whose partner they then seem to have."""
    first: dict[int, int] = {}
    found = set()
    for number in sorted(agreeing):
        match = matches[number]
        earlier = first.setdefault(match.partners[0], number)
        if number - earlier > _MANY and match.error > max(4 * matches[earlier].error, match.noise / 4):
            found.add(number)
    return found


def _alone(
    agreeing: set[int], source: Sequence[Node], target: Sequence[Node], matches: Mapping[int, Match]
) -> set[int]:
    """Those that agree alone, after many ops that were not fused, since both sides show each with a slight error."""
    slight = {number: match.partners[0] for number, match in matches.items() if match.error < _SLIGHT}
    read = {other for number in agreeing for other in source[number].inputs}
    alone = {
        number
        for number in agreeing - read
        if not any(source[other].fed and other in agreeing for other in source[number].inputs)
        and slight.keys() & source[number].inputs
    }
    ours = ancestors(source, agreeing - alone)
    theirs = ancestors(target, (matches[number].partners[0] for number in agreeing - alone))
    shown = set(slight.values())

    def passed_over(number: int) -> int:
        in_source = {slight.get(other) for other in ancestors(source, [number], ours)}
        return max(len(in_source), len(shown & ancestors(target, matches[number].partners[:1], theirs)))

    return {number for number in alone if passed_over(number) > _MANY}
