"""A mistake in some of its places, as a suspect that the search can try and a reader can understand."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorparity._subjects.process.model import Node, Offer, Spot
from tensorparity_core.suspects import Constant, Hypothesis, Suspect
from tensorparity_core.text import listed
from tensorparity_reports.results.compared import Culprit

FROZEN = "frozen-size"  # it is tried only with sizes that are known, so no lineup holds it


@dataclass(frozen=True)
class PlacedMistake:
    offer: Offer
    spots: Sequence[Spot]
    arrays: Any = None  # the target's own weights, where those are put in
    in_target: bool = False  # it is made in the target, which it mends


def suspect(offer: Offer, spots: Sequence[Spot], arrays: Any = None) -> Suspect:
    summary = offer.summary.replace("{other}", spots[0].other if len(spots) == 1 else "a neighbour")
    where = _where(offer, spots)
    return Suspect(
        offer.name,
        f"{where}, {summary}." if where else f"{summary[0].upper()}{summary[1:]}.",
        offer.fix.replace("{layers}", where.removeprefix("In ")),
        PlacedMistake(offer, spots, arrays),
        topic=f"{spots[0].site or spots[0].handle} {len(spots)} {offer.kind} {offer.topic or offer.key}",
        constant=None if offer.own is None else Constant(offer.own, tuple(offer.usual), offer.logarithmic),
    )


def moved(found: Suspect, spots: Sequence[Spot]) -> Suspect:
    """The same mistake, with the same value, in other places."""
    return replace(suspect(found.edit.offer, spots, found.edit.arrays), value=found.value)


def blamed(found: Hypothesis, suspects: Sequence[Node], culprit: Culprit) -> Culprit:
    """A mistake shows which of several ops is to blame."""
    sites = {spot.site for suspect in found for spot in suspect.edit.spots if not suspect.edit.in_target} - {""}
    node = next((node for node in suspects if node.site in sites), None)
    if node is None or (node.layer, node.op) == (culprit.layer, culprit.op):
        return culprit
    return Culprit(layer=node.layer, op=node.op, target=culprit.target)


def identity(hypothesis: Hypothesis) -> frozenset[object]:
    return frozenset((s.summary, s.edit.offer.key, s.value, repr(s.edit.spots)) for s in hypothesis)


def in_every_turn(found: Suspect, offers: Sequence[Offer]) -> Suspect:
    """The same mistake in all of its layers' places, among the offers of other inputs."""
    own, layers = found.edit.offer, {spot.layer for spot in found.edit.spots}
    alike = [offer for offer in offers if (offer.kind, offer.key) == (own.kind, own.key)]
    spots = [spot for offer in alike for spot in offer.places if spot.layer in layers]
    return moved(found, spots) if spots else found


def smallest(offer: Offer, spot: Spot) -> list[Spot]:
    return [other for other in offer.places if other.layer == spot.layer] if offer.together else [spot]


def scopes(offer: Offer, spots: Sequence[Spot]) -> list[list[Spot]]:
    """The sets of places that a programmer's one mistake could cover, and that hold these. The smallest is first."""
    later = offer.places[offer.places.index(spots[0]) :]
    found = [list(spots)]
    for places in (offer.places, later):
        for alike in (_layer, _op_of_a_block, _block, lambda spot: ""):
            kinds = set(map(alike, spots))
            scope = [spot for spot in places if alike(spot) in kinds]
            found += [scope] if scope not in found and len(kinds) == 1 else []
    return sorted(found, key=len)


def patterns(offer: Offer) -> Iterator[list[Spot]]:
    """Its places by kind, such as the second normalisation of every block."""
    for kind in dict.fromkeys(map(_block, offer.places)):
        yield [spot for spot in offer.places if _block(spot) == kind]


def _layer(spot: Spot) -> str:
    return spot.layer


def _block(spot: Spot) -> str:
    return re.sub(r"(?<=[._\[])\d+", "", spot.layer)


def _op_of_a_block(spot: Spot) -> str:
    return _block(spot) + spot.site.rpartition("|")[2]


def _where(offer: Offer, spots: Sequence[Spot]) -> str:
    if offer.kind in ("input", "output", "positions", "config"):
        return ""
    layers = list(dict.fromkeys(spot.layer or "the model's own code" for spot in spots))
    if len(layers) <= 3:
        return f"In {listed(layers)}"
    return f"In {'all ' * (len(spots) == len(offer.places))}{len(layers)} layers, from {layers[0]} to {layers[-1]}"
