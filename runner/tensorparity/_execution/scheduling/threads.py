"""Runs functions side by side, in a way that Ctrl-C does not have to wait for."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


class Threads:
    """Unlike an executor's threads, these are not waited for at exit: one answer can take minutes to compute."""

    def __init__(self, most: int) -> None:
        self.stopped = False
        self._slots = threading.Semaphore(most)

    def start(self, function: Callable[[_In], _Out], argument: _In) -> Future[_Out]:
        future: Future[_Out] = Future()

        def call() -> None:
            with self._slots:
                try:
                    if not self.stopped:
                        future.set_result(function(argument))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        return future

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
