"""Watches calls for compiled code: whether it ran, and whether the compiler needs more time."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Callable

from . import answering, wire

_PERIOD = 0.2  # seconds between looks at a call that may have begun to compile


class Witnesses:
    def __init__(self, request: dict[str, Any], backend: Any) -> None:
        self._modules: dict[str, str] = request["witnesses"]  # by framework
        self._asked = bool(request["variant"]["must_compile"])
        self._own = backend if hasattr(backend, "trace_compiling") else None
        self._send: Callable[[bytes], None] = request["send"]
        self._lock = threading.Lock()
        self._limit: float | None = None  # what the running call would be allowed, if it turned out to compile
        threading.Thread(target=self._watch, daemon=True).start()

    def present(self) -> list[Any]:
        """The backend's own, or else those of the frameworks that are in use and may run compiled."""
        if self._own:
            return [self._own]
        names = [name for framework, name in self._modules.items() if framework in sys.modules]
        found = [sys.modules.get(name) or importlib.import_module(name) for name in names]
        return [module for module in found if module.is_needed(self._asked)]

    @contextlib.contextmanager
    def tracing(self, function: Any) -> Iterator[list[tuple[str, str]]]:
        seen: list[tuple[str, str]] = []
        with contextlib.ExitStack() as stack:
            traces = [stack.enter_context(witness.trace_compiling(function)) for witness in self.present()]
            yield seen
        seen += dict.fromkeys((str(name), str(mode)) for trace in traces for name, mode in trace)

    @contextlib.contextmanager
    def extending(self, call: dict[str, Any]) -> Iterator[None]:
        """A port may compile unasked. Its call then gets the time for that, and the host is told."""
        self._limit = call["timeout"] + call["compile_timeout"] if call["compile_timeout"] else None
        try:
            yield
        finally:
            with self._lock:
                self._limit = None

    def _watch(self) -> None:
        while not self._own:
            time.sleep(_PERIOD)
            with self._lock, contextlib.suppress(AttributeError):  # a witness that is still being imported
                if self._limit and self.present():
                    answering.allow(self._limit)
                    self._send(wire.COMPILING)
                    return
