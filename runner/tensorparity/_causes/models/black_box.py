"""Without a culprit: tries each mistake everywhere at once, and narrows those that point the right way."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._causes.search import beam
from tensorparity._causes.search.miss import Measure
from tensorparity._subjects.process.model import Offer
from tensorparity_core.suspects import Hypothesis, Suspect

_MOST_NARROWED = 3  # of each wave
_POINTING = 0.15  # the cosine between a mistake's effect and the error


def hypotheses(offers: Sequence[Offer], measure: Measure, assumed: Hypothesis, thorough: bool) -> Iterator[Hypothesis]:
    """The likely and the cheap come first. `thorough` goes on to each mistake in each single place."""

    def among(suspects: Iterable[Suspect], most: int = 1) -> Iterator[Hypothesis]:
        lineup = list(suspects)
        return beam.explanations(lambda _: lineup, measure, assumed, most)

    plain = sorted((offer for offer in offers if not offer.tier), key=_wave)
    waves = [[changes.suspect(offer, offer.places) for offer in wave] for _, wave in itertools.groupby(plain, _wave)]
    for wave in waves:
        yield from among(wave)
        for suspect in _pointing(wave, measure, assumed) if thorough else ():
            yield from among(_narrowed(suspect, measure, assumed))
    yield from among(changes.suspect(offer, offer.places) for offer in offers if offer.tier and _wave(offer) == 0)
    if not thorough:
        return
    yield from among(itertools.chain(*waves[:2]), most=3)
    for tier in (0, 1):
        chosen = sorted((offer for offer in offers if offer.tier == tier), key=_wave)
        yield from among(changes.suspect(o, spots) for o in chosen for spots in (o.places, *changes.patterns(o)))
        yield from among(changes.suspect(o, changes.smallest(o, spot)) for o in chosen for spot in o.places)


def _wave(offer: Offer) -> int:
    return 0 if offer.subtle or offer.kind in ("input", "output") else 2 if offer.kind == "weight" else 1


def _cosine(suspect: Suspect, measure: Measure, assumed: Hypothesis) -> float:
    if suspect.constant:
        suspect = suspect.at(next(value for value in (*suspect.constant.usual, 1.0) if value != suspect.constant.own))
    before, after = measure(assumed).errors, measure((*assumed, suspect)).errors
    if before is None or after is None or not (effect := before - after).any():
        return 0.0
    cosine = float(effect @ before / np.linalg.norm(effect) / np.linalg.norm(before))
    return abs(cosine) if suspect.constant else cosine


def _pointing(wave: Sequence[Suspect], measure: Measure, assumed: Hypothesis) -> list[Suspect]:
    cosines = {suspect: _cosine(suspect, measure, assumed) for suspect in wave if len(suspect.edit.spots) > 1}
    return [s for s in sorted(cosines, key=lambda s: -cosines[s])[:_MOST_NARROWED] if cosines[s] > _POINTING]


def _narrowed(suspect: Suspect, measure: Measure, assumed: Hypothesis) -> list[Suspect]:
    """Halves its places again and again, keeping the half whose effect is more like the error."""
    found = [suspect]
    while len(spots := found[-1].edit.spots) > 1:
        halves = [changes.moved(suspect, half) for half in (spots[: len(spots) // 2], spots[len(spots) // 2 :])]
        found.append(max(halves, key=lambda half: _cosine(half, measure, assumed)))
    best = max(reversed(found), key=lambda other: _cosine(other, measure, assumed))
    return [changes.moved(suspect, scope) for scope in changes.scopes(suspect.edit.offer, best.edit.spots)]
