"""Runs functions side by side, in a way that Ctrl-C does not have to wait for."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Threads:
    """Unlike an executor's threads, these are not waited for at exit: one answer can take minutes to compute."""

    def __init__(self, most: int) -> None:
        self.stopped = False
        self._spare = most  # threads that may still start
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._lock = threading.Lock()

    def start(self, function: Callable[[_In], _Out], argument: _In) -> Future[_Out]:
        """Functions begin in the order in which they are started."""
        future: Future[_Out] = Future()
        with self._lock:
            self._waiting.append((future, partial(function, argument)))
            if self._spare:
                self._spare -= 1
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def _work(self) -> None:
        """One thread takes many functions, because the allocator keeps what each thread has freed for that thread."""
        while True:
            with self._lock:
                if self.stopped or not self._waiting:
                    self._spare += 1
                    return
                future, call = self._waiting.popleft()
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

    def map(self, function: Callable[[_In], _Out], arguments: Iterable[_In]) -> list[_Out]:
        return [future.result() for future in [self.start(function, argument) for argument in arguments]]

    def ahead(self, function: Callable[[_In], _Out], arguments: Iterable[_In], most: int) -> Iterator[_Out]:
        """The results in order, with the next `most` under way while one is in use."""
        pending: deque[Future[_Out]] = deque()
        for argument in arguments:
            pending.append(self.start(function, argument))
            if len(pending) > most:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
