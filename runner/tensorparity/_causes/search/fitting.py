"""Finds the value of a suspect's constant under which an experiment comes nearest to the answer."""

import math
from collections.abc import Callable

from tensorparity._causes.search.miss import NEAR, Miss
from tensorparity_core.suspects import Constant

_MOST_STEPS, _MOST_HALVINGS = 10, 4
_PROMISING = 0.1  # a fall of the score
_CLOSER = 30  # times; a fit that has come so far may lack only the last digits of a short number
_DIGITS = (1, 2, 3, 4, 5, 7, 10)


def fit(constant: Constant, measure: Callable[[float], Miss], before: Miss) -> tuple[float, Miss]:
    """`before` is the miss at the constant's own value."""
    tried = {constant.own: before}
    for value in constant.usual or [2 * constant.own or 1.0]:
        if value not in tried:
            tried[value] = measure(value)
    if constant.logarithmic:
        _bisect(tried, measure, before)
    for _ in range(_MOST_STEPS):
        best = min(tried, key=lambda value: tried[value].score)
        step = _secant(constant, best, tried)
        if step is None or step in tried:
            break
        tried[step] = measure(step)
        if tried[step].score > 0.995 * tried[best].score and len(tried) > len(constant.usual) + 3:
            break
    # Around a culprit, the score may be against a tensor that is only near. A value that reproduces one goes first.
    best = min(tried, key=lambda value: (tried[value].ratio > min(NEAR, before.ratio / _CLOSER), tried[value].score))
    zero = [0.0] if abs(best) < 1e-3 * abs(constant.own) and not constant.logarithmic else []
    is_close = tried[best].ratio <= max(NEAR, before.ratio / _CLOSER)
    return _plainest(best, zero, tried, measure) if is_close else (best, tried[best])


def _bisect(tried: dict[float, Miss], measure: Callable[[float], Miss], before: Miss) -> None:
    """Closes in on the best value while that gains, since no line fits errors that swing, as those of angles do."""
    for _ in range(_MOST_HALVINGS):
        values = sorted(tried)
        best = min(values, key=lambda value: tried[value].score)
        if tried[best].ratio <= NEAR or not tried[best].score < before.score - _PROMISING or values[0] <= 0:
            return
        place = values.index(best)
        padded = [values[0] / 100, *values, values[-1] * 100]
        for neighbour in (padded[place], padded[place + 2]):
            between = math.sqrt(best * neighbour)
            tried[between] = measure(between)


def _secant(constant: Constant, best: float, tried: dict[float, Miss]) -> float | None:
    """Where the line through the best value and its neighbour leaves least error. None if that gains little."""
    forth, back = (math.log, math.exp) if constant.logarithmic else (float, float)
    errors = tried[best].errors
    if errors is None:
        return None
    changes = {
        value: miss.errors - errors
        for value, miss in sorted(tried.items(), key=lambda item: abs(forth(item[0]) - forth(best)))
        if value != best and miss.errors is not None and miss.errors.size == errors.size
    }
    if not changes:
        return None
    # The nearest value that changes much, or rounding would decide the slope.
    other = max(changes, key=lambda value: min(changes[value] @ changes[value], 0.01 * (errors @ errors)))
    for _ in range(2):
        change = changes[other]
        along = float(change @ errors / max(change @ change, 1e-300))
        if along * (change @ errors) < 0.1 * (errors @ errors):
            return None
        step = forth(best) - along * (forth(other) - forth(best))
        # A value that the step would pass is known to be too far, so the line through that one is the better.
        passed = [value for value in changes if (forth(value) - forth(best)) * (step - forth(value)) > 0]
        if not passed:
            break
        other = passed[0]
    return back(step) if abs(step) < (700 if constant.logarithmic else 1e30) else None


def _plainest(
    best: float, also: list[float], tried: dict[float, Miss], measure: Callable[[float], Miss]
) -> tuple[float, Miss]:
    """People type few digits, so the shortest value that does as well is the likeliest."""
    for value in dict.fromkeys([*also, *(float(f"{best:.{digits}g}") for digits in _DIGITS)]):
        miss = tried.get(value) or measure(value)
        if miss.ratio <= min(NEAR, max(1.5 * tried[best].ratio, 1.0)):
            return value, miss
    return best, tried[best]
