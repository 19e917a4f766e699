"""The ways in which a port can get one call of a torch function wrong, each as another call."""

from __future__ import annotations

from collections.abc import Iterator

from . import activations, arithmetic, attention, layouts, normalisations, recurrent, resizing, windows
from .call import Call, OpMistake


def of(call: Call) -> Iterator[OpMistake]:
    """Where two give the same values, the earlier is named."""
    for family in (activations, normalisations, attention, recurrent, windows, resizing, layouts, arithmetic):
        yield from family.mistakes(call)
