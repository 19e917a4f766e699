"""Says how far long work has come. Short work says nothing."""

import time
from collections.abc import Callable

_SECONDS = 5.0


class Pace:
    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._told = time.monotonic()

    def __call__(self, stage: str) -> None:
        if time.monotonic() - self._told >= _SECONDS:
            self._told = time.monotonic()
            self._announce(stage)
