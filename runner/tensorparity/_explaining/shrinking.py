"""Walks a failing case down its spec's space of options, for as long as it fails in the same way."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tensorparity_specs.internal.suite import Instance


def shrink(instance: Instance, still_fails: Callable[[Instance], bool], seconds: float) -> Instance:
    deadline = time.monotonic() + seconds
    shrinking = True
    while shrinking:
        shrinking = False
        for name, values in instance.spec.space.items():
            options = instance.options
            for value in _simpler(values, options[name]):
                if time.monotonic() > deadline:
                    return instance
                candidate = replace(instance, case=replace(instance.case, options={**options, name: value}))
                if still_fails(candidate):
                    instance, shrinking = candidate, True
                    break
    return instance


def _simpler(values: Sequence[Any], current: Any) -> Iterator[Any]:
    """The simplest first. Of a range, only a few: the smallest, then ever closer to the current one."""
    if not isinstance(values, range):
        yield from values[: values.index(current)] if current in values else values
    elif isinstance(current, int):
        near = {current - (current >> halvings) for halvings in range(1, current.bit_length())}
        yield from sorted(size for size in {*values[:3], *near} if values.start <= size < current)
