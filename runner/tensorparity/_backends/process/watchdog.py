"""Enforces a time limit from outside, because sending to a stuck process blocks as well as receiving."""

import math
import threading
import time
from collections.abc import Callable

_PERIOD = 0.1


class Watchdog:
    """One thread for all of a process's calls: starting one for each would cost more than many of them do."""

    def __init__(self, bite: Callable[[], None]) -> None:
        self.expired = False
        self._bite = bite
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
                self._bite()
