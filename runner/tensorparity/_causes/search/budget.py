"""How much a search may take: seconds where it seeks a cause, and experiments where it decides a status."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TELL_EVERY = 5.0  # seconds


class Spent(Exception):
    """The budget is used up."""


class Budget:
    def __init__(
        self,
        seconds: float = math.inf,
        announce: Callable[[str], None] = lambda message: None,
        experiments: float = math.inf,
    ) -> None:
        self.seconds = seconds
        self._most_experiments = experiments
        self._announce = announce
        self._used = 0.0
        self._told = 0.0
        self._began: float | None = None
        self._what = ""
        self._experiments = 0

    @property
    def remark(self) -> str:
        return f"The search for a cause was ended by its limit of {self.seconds:g} s. --search-time gives it more."

    @contextmanager
    def spending(self, what: str) -> Iterator[None]:
        self._began, self._what = time.monotonic(), what
        try:
            yield
        finally:
            self._used += time.monotonic() - self._began
            self._began = None

    def check(self) -> None:
        """Comes before each experiment. Raises Spent."""
        if self._began is None:
            return
        used = self._used + time.monotonic() - self._began
        if used >= self.seconds or self._experiments >= self._most_experiments:
            raise Spent
        self._experiments += 1
        if used - self._told > _TELL_EVERY:
            self._told = used
            limit = f" of {self.seconds:g}" if math.isfinite(self.seconds) else ""
            progress = f"{self._experiments:,} experiments in {used:.0f}{limit} s"
            self._announce(f"seeking the cause in {self._what}: {progress}")
