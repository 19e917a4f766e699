"""Enforces a time limit from outside, because sending to a stuck process blocks as well as receiving."""

import math
import threading
import time
from collections.abc import Callable

_PERIOD = 0.1


class Watchdog:
    """Calls `kill` when the time runs out. One thread serves all calls, as starting one costs more than most do."""

    def __init__(self, kill: Callable[[], None]) -> None:
        self.expired = False
        self._kill = kill
        self._deadline = math.inf
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def allow(self, seconds: float) -> None:
        with self._lock:
            self._deadline = time.monotonic() + seconds

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(_PERIOD):
            with self._lock:
                self.expired |= time.monotonic() > self._deadline
            if self.expired:
                self._kill()
