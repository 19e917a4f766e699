"""Tries suspects alone and then together. Those that come nearest are kept, and built on."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tensorparity._causes.search import fitting
from tensorparity._causes.search.miss import NEAR, Measure, Miss
from tensorparity_core.suspects import Hypothesis, Suspect

Lineup = Callable[[Hypothesis], Iterable[Suspect]]  # what else may be wrong, given these

_WIDTH = 3
_CLEARER = 4  # times: a hypothesis must leave this much less than there was, or half precision would admit any


def explanations(lineup: Lineup, measure: Measure, assumed: Hypothesis = (), most: int = 3) -> Iterator[Hypothesis]:
    """Those that reproduce the answer with the fewest additions, up to `most`. Fitted constants come last."""
    start = measure(assumed)
    limit = min(NEAR, measure(()).ratio / _CLEARER) if assumed else min(NEAR, start.ratio / _CLEARER)
    beam = [(assumed, start)]
    parents: dict[frozenset[object], Hypothesis] = {}  # so that a pair is tried in one order only
    shortest = partial(needed, does_as_well=lambda part, _: measure(part).ratio <= limit, kept=len(assumed))
    for _ in range(most):
        nearer, found = [], False
        for fitted in (False, True):
            for parent, before in beam:
                for suspect in (s for s in lineup(parent) if bool(s.constant) == fitted and _is_new(s, parent)):
                    key = frozenset(map(_identity, (*parent, suspect)))
                    if parents.setdefault(key, parent) is not parent and not fitted:
                        continue
                    hypothesis, miss = _extended(parent, suspect, measure, before)
                    if miss.ratio <= limit:
                        found = True
                        yield shortest(hypothesis)
                    elif miss.score < 0.999 * before.score:
                        nearer.append((hypothesis, miss))
        if found:
            return
        beam = _best(nearer)
        for number, (hypothesis, miss) in enumerate(beam):
            beam[number] = hypothesis, miss = _refitted(hypothesis, miss, measure)
            if miss.ratio <= limit:
                yield shortest(hypothesis)
                return


def _best(nearer: list[tuple[Hypothesis, Miss]]) -> list[tuple[Hypothesis, Miss]]:
    """Equal scores are one mistake under two names. A fitted constant always gains a little, so it gets one place."""
    distinct = {round(miss.score, 6): (hypothesis, miss) for hypothesis, miss in reversed(nearer)}
    ranked = [distinct[score] for score in sorted(distinct)]
    fixed = [entry for entry in ranked if not entry[0][-1].constant][:_WIDTH]
    return [*fixed, *[entry for entry in ranked[:_WIDTH] if entry[0][-1].constant][:1]]


def _identity(suspect: Suspect) -> object:
    return suspect.name, suspect.summary, suspect.topic, suspect.value


def _is_new(suspect: Suspect, assumed: Hypothesis) -> bool:
    return all(other.name != suspect.name and (not other.topic or other.topic != suspect.topic) for other in assumed)


def _extended(assumed: Hypothesis, suspect: Suspect, measure: Measure, before: Miss) -> tuple[Hypothesis, Miss]:
    if suspect.constant is None:
        return (*assumed, suspect), measure((*assumed, suspect))
    value, miss = fitting.fit(suspect.constant, lambda value: measure((*assumed, suspect.at(value))), before)
    return (*assumed, suspect.at(value)), miss


def _refitted(hypothesis: Hypothesis, miss: Miss, measure: Measure) -> tuple[Hypothesis, Miss]:
    """A constant that was fitted before the last suspect was known has absorbed some of that one's error."""
    for suspect in [suspect for suspect in hypothesis[:-1] if suspect.constant]:
        rest = tuple(other for other in hypothesis if other is not suspect)
        again, nearer = _extended(rest, suspect, measure, measure(rest))
        hypothesis, miss = (again, nearer) if nearer.score < miss.score else (hypothesis, miss)
    return hypothesis, miss


def needed(hypothesis: Hypothesis, does_as_well: Callable[[Hypothesis, Hypothesis], bool], kept: int = 0) -> Hypothesis:
    """Without each mistake whose absence leaves a part that does as well as the whole. The first `kept` stay."""
    for suspect in hypothesis[kept:] if len(hypothesis) > kept + 1 else ():
        rest = tuple(other for other in hypothesis if other is not suspect)
        hypothesis = rest if rest and does_as_well(rest, hypothesis) else hypothesis
    return hypothesis
