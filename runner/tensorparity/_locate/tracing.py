"""Traces both models on one set of inputs, and says where they part."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tensorparity._locate import closeup, culprit, depth, pairing, weights
from tensorparity._locate.culprit import CulpritFinder, Place
from tensorparity._locate.pairing import Match
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Arrays, Node, Run
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.text import count
from tensorparity_reports.results.compared import Culprit, SideBySide

_MOST_INPUTS = 4
_MOST_LISTED = 12  # of the target's nodes


@dataclass
class Located:
    culprit: Culprit | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # fields of the ModelOutcome
    arrays: Arrays = field(default_factory=dict)  # the culprit's tensors
    remark: str = ""  # it goes on from the verdict's message


@dataclass(frozen=True)
class Scene:
    """Where two traces part, with all that an experiment there needs."""

    nodes: Sequence[Node]
    others: Sequence[Node]
    noise: Array
    limit: float
    place: Place
    cleared: Collection[int]
    unexplained: Sequence[int]  # of the others
    weights: weights.Weights


class Tracing:
    """Both have a trace. The guide is the side whose noise is known: the source, unless that is a dump."""

    def __init__(self, guide: ModelCall, other: ModelCall, dtype: str, ratio: float, swapped: bool) -> None:
        assert guide.trace
        assert other.trace
        self._guide, self._other, self._dtype, self._swapped = guide, other, dtype, swapped
        self._trace: Run = guide.trace
        self._nodes, self._others = guide.trace.nodes, other.trace.nodes
        limit = depth.limit(ratio)
        self._limit, self._noise = limit, np.maximum(guide.trace_noise(dtype), unit_roundoff(dtype))
        self._matches = pairing.pair(self._nodes, self._others, self._noise, dtype, limit)

    @property
    def agreeing(self) -> int:
        """How many tensors that are computed from the inputs have a partner."""
        nodes = self._nodes
        computed = [n for n, node in enumerate(nodes) if node.fed and node.inputs and not culprit.only_moves(nodes, n)]
        return sum(n in self._matches and self._matches[n].agrees and pairing.is_telling(nodes[n]) for n in computed)

    def scene(self, failed: Collection[str]) -> Scene | None:
        wrong = [end for name, end in self._trace.ends.items() if name in failed]
        search = CulpritFinder(self._nodes, self._others, self._matches, self._weights, wrong)
        if (place := search.place()) is None:
            return None
        # What only repeats an explained tensor's values would agree with any op that is left out.
        known = {node.ranks.tobytes() for n in search.cleared_in_target if (node := self._others[n]).ranks is not None}
        reordered = self._matches[place.span[0]].partners if place.reordered else []
        unexplained = [
            number
            for number, node in enumerate(self._others)
            if pairing.is_telling(node) and (np.asarray(node.ranks).tobytes() not in known or number in reordered)
        ]
        return Scene(
            self._nodes, self._others, self._noise, self._limit, place, search.cleared, unexplained, self._weights
        )

    @cached_property
    def _weights(self) -> weights.Weights:
        ours, theirs = self._guide.side.weights, self._other.side.weights
        return weights.pair(ours, theirs, self._dtype) if ours and theirs else weights.Weights({}, [], [])

    def diagnose(self, checked: Collection[str], failed: Collection[str], rank: bool) -> Located:
        """The outputs have the guide's names. `rank` asks for the layers that add most error."""
        found = Located()
        ends = {name: end for name, end in self._trace.ends.items() if name in checked}
        place = self._locate([ends[name] for name in failed if name in ends], found) if failed else None
        marked = place.span[-1] if place else None
        live = culprit.live(self._nodes, list(ends.values()))
        after = set(range(len(self._nodes))) if rank else set() if marked is None else self._descendants(marked)
        matches = depth.paired(self._nodes, self._matches, live, after)
        if marked is not None:
            matches[marked] = self._as_measured(marked)
        found.details["steps"] = depth.steps(self._nodes, matches, marked)
        if rank:
            found.notes.clear()  # they are about a bug's place, and this difference may be all rounding
            found.details["shares"] = depth.shares(self._nodes, matches)
        return found

    def _locate(self, wrong: list[int], found: Located) -> Place | None:
        paired, nodes = self._weights, self._nodes
        place = CulpritFinder(nodes, self._others, self._matches, paired, wrong).place()
        if paired.partners or paired.unpaired_in_target:
            # A port may build its tables of positions in any way, so their weights matter only at the culprit.
            live = [n for n in culprit.live(nodes, wrong) if nodes[n].fed or not place or n in place.span]
            used = {name for number in live for name in nodes[number].weights}
            ours, theirs = [name for name in paired.unpaired if name in used], paired.unpaired_in_target
            ours, theirs = (theirs, ours) if self._swapped else (ours, theirs)
            found.details |= {"unpaired_weights": ours[:1000], "unpaired_target_weights": theirs[:1000]}
        if place is None:
            found.notes.append("No inner tensor of the one could be paired with the other, so the place is unknown.")
            return None
        again, theirs_whole = self._whole(place)
        ours_whole = again.kept
        partner = None if place.partner is None else theirs_whole.get(str(place.partner))
        if place.span[-1] in wrong and self._agrees_whole(place.span[-1], ours_whole, theirs_whole):
            found.notes.append("The target computes this output's values too, so it errs in what it returns.")
            return None
        place = self._narrowed(place, ours_whole, partner)
        self._name(place, found)
        self._show(place, ours_whole, theirs_whole, found)
        if not self._swapped and place.span[-1] < len(again.nodes):
            found.details["code"] = again.nodes[place.span[-1]].code
        return place

    def _borders(self, place: Place) -> list[int]:
        """The tensors that go into the suspects."""
        inputs = dict.fromkeys(other for number in place.span for other in self._nodes[number].inputs)
        return [number for number in inputs if number < place.span[0] or len(place.span) == 1][:_MOST_INPUTS]

    def _whole(self, place: Place) -> tuple[Run, Arrays]:
        borders = self._borders(place)
        ours = {*borders, place.span[0], place.span[-1], *self._nodes[place.span[-1]].inputs[:1]}
        theirs = {self._matches[n].partners[0] for n in (*borders, place.span[-1]) if n in self._matches}
        if place.partner is not None:
            theirs |= {place.partner, *self._others[place.partner].inputs[:1]}
        sides = (self._guide, ours), (self._other, theirs)
        own, other = (side.side.trace(side.inputs, keep=numbers) for side, numbers in sides)
        return own, other.kept

    def _agrees_whole(self, number: int, ours: Arrays, theirs: Arrays) -> bool:
        """A fingerprint can miss a few wrong elements."""
        own, other = ours.get(str(number)), theirs.get(str(self._agreeing_partner(number)))
        if own is None or other is None or (other := closeup.aligned(own, other)) is None:
            return False
        allowed = 4 * self._limit * self._noise[number, 0] * (np.abs(own) + np.abs(own).mean())
        with np.errstate(invalid="ignore"):
            return bool((np.abs(own - other) <= allowed).all())

    def _narrowed(self, place: Place, whole: Arrays, partner: Any) -> Place:
        """Where the last op works element by element, the error's form tells whether it arose there or before."""
        last = place.span[-1]
        output, before = whole.get(str(last)), whole.get(str(next(iter(self._nodes[last].inputs), None)))
        if len(place.span) == 1 or output is None or before is None or partner is None:
            return place
        theirs = closeup.aligned(output, partner)
        if theirs is None or not closeup.follows_from(before, output):
            return place
        if closeup.follows_from(before, theirs - output):
            return Place([last], place.partner)
        return Place(place.span, place.partner, blamed=place.span[0]) if len(place.span) == 2 else place

    def _name(self, place: Place, found: Located) -> None:
        suspects = [self._nodes[number] for number in (place.span if place.blamed is None else [place.blamed])]
        partner = None if place.partner is None else self._others[place.partner]
        layer, node = culprit.common_layer(suspects), suspects[-1]
        there = partner.where if partner else None
        if len({self._others[number].layer for number in place.users}) > 1:  # it takes several layers for this op
            there, partner = culprit.common_layer([self._others[number] for number in place.users]), None
        target_call = partner.call if partner else ""
        stretch = [self._others[number] for number in place.stretch]
        if partner and len(stretch) > 1 and not self._swapped:
            there = f"from {stretch[0].where} to {stretch[-1].where}"
            target_call = "; ".join(_abridged([other.call or other.op for other in stretch]))
            steps = "; ".join(_abridged([other.where for other in stretch]))
            found.notes.append(f"From the last right tensor to the first wrong one, the target runs: {steps}.")
        found.culprit = Culprit(layer=layer, op=node.op, target=there)
        found.details |= {"call": node.call, "target_call": target_call}
        if self._swapped:
            named = partner or node
            found.culprit = Culprit(layer=named.layer, op=named.op, target=node.where)
            found.details |= {"call": partner.call if partner else "", "target_call": node.call}
        if len(suspects) > 1:
            first, last = suspects[0].where, node.where
            found.notes.append(
                f"The error arises in one of {count(len(suspects), 'op')}, from {first} to {last}. "
                "The other side shows no tensor between them."
            )
        if place.reordered:
            found.notes.append("The first wrong op gives the right values in another order.")

    def _show(self, place: Place, ours: Arrays, theirs: Arrays, found: Located) -> None:
        last = place.span[-1]
        pairs = {
            f"input {n}": (number, self._agreeing_partner(number)) for n, number in enumerate(self._borders(place))
        }
        tensors: list[SideBySide] = []
        for role, (number, partner) in {**pairs, "output": (last, place.partner)}.items():
            if (own := ours.get(str(number))) is None or not own.size:
                continue
            other = closeup.aligned(own, theirs[str(partner)]) if str(partner) in theirs else None
            if self._swapped and other is not None:
                own, other = other, own
            tensors.append(closeup.side_by_side(role, own, other, agrees=role != "output"))
            found.arrays |= {f"source {role}": own} | ({} if other is None else {f"target {role}": other})
        weighted = [name for number in place.span for name in self._nodes[number].weights if name in ours]
        found.arrays |= {f"weight {name}": ours[name] for name in weighted}
        arguments = [name for name in ours if name.startswith(f"{last}/") and not self._swapped]
        found.arrays |= {f"argument {number}": ours[name] for number, name in enumerate(arguments)}
        found.details["tensors"] = tensors
        if self._reads_in_another_order(place, ours, theirs):
            found.notes.append("Its input holds the same values on both sides, but in another order.")

    def _agreeing_partner(self, number: int) -> int | None:
        match = self._matches.get(number)
        return match.partners[0] if match and match.agrees else None

    def _reads_in_another_order(self, place: Place, ours: Arrays, theirs: Arrays) -> bool:
        """As when one side flattens channels first and the other last."""
        if place.partner is None or len(place.span) > 1:
            return False
        firsts = self._nodes[place.span[0]].inputs[:1], self._others[place.partner].inputs[:1]
        a, b = (whole.get(str(next(iter(first), None))) for whole, first in zip((ours, theirs), firsts, strict=True))
        if a is None or b is None or a.shape != b.shape or a.ndim != 2 or a.dtype.kind != "f":
            return False
        sorted_gap = np.abs(np.sort(a, axis=None) - np.sort(b, axis=None)).mean()
        return bool(np.abs(a - b).mean() > 1000 * sorted_gap + 1e-2 * np.abs(a).mean())

    def _descendants(self, start: int) -> set[int]:
        found = {start}
        for number in range(start, len(self._nodes)):
            if found.intersection(self._nodes[number].inputs):
                found.add(number)
        return found

    def _as_measured(self, number: int) -> Match:
        """The culprit's point on the plot. Without a near partner, its error is as large as its values."""
        match = self._matches.get(number)
        if match and not match.agrees and match.error < pairing.NEAR:
            return match
        return Match([], 1.0, max(float(self._guide.trace_noise(self._dtype)[number, 0]), 1e-8), agrees=False)


def _abridged(texts: list[str]) -> list[str]:
    half = _MOST_LISTED // 2
    return texts if len(texts) <= _MOST_LISTED else [*texts[:half], f"{len(texts) - 2 * half} more", *texts[-half:]]
