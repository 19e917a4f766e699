"""The plain numbers in a call, which a tracer writes into its graph as they were."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Callable

from .call import Call

_MOST = 16  # more are data


def numbers(args: Any, kwargs: Any) -> list[float]:
    found: list[float] = []
    _mapped((args, kwargs), lambda number: found.append(int(number) if isinstance(number, int) else float(number)))
    return found if len(found) <= _MOST else []


def with_numbers(call: Call, others: dict[str, float]) -> Call:
    """`others` are by their place among the call's `numbers`."""
    places = itertools.count()
    args, kwargs = _mapped((call.args, call.kwargs), lambda number: others.get(str(next(places)), number))
    return replace(call, args=args, kwargs=kwargs)


def _mapped(value: Any, change: Callable[[float], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _mapped(item, change) for name, item in value.items()}
    if isinstance(value, (tuple, list)):
        items = [_mapped(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, slice):
        return slice(*_mapped((value.start, value.stop, value.step), change))
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 2**53
    return change(value) if is_number else value
