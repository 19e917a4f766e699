"""Notices when the user's code imports a framework, directly or through a library."""

from __future__ import annotations

import random
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Callable

import numpy as np


@contextmanager
def after_importing(frameworks: Collection[str], action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` once one of these modules is imported whole, with any others that it imports itself."""
    finder: Any = _Finder(frameworks, action)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _Finder:
    def __init__(self, frameworks: Collection[str], action: Callable[[], object]) -> None:
        self._frameworks = frameworks
        self._action = action
        self._busy = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if self._busy or name not in self._frameworks:
            return None
        others = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._run)
        return spec

    def _run(self, module: Any) -> None:
        """Python's and NumPy's generators stay as they were, as on a second load, which imports nothing."""
        states = random.getstate(), np.random.get_state()
        self._busy = True
        try:
            module.__loader__.exec_module(module)
            self._action()
        finally:
            self._busy = False
            random.setstate(states[0])
            np.random.set_state(states[1])


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, own: Any, run: Callable[[ModuleType], None]) -> None:
        self._own = own
        self._run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._own
        self._run(module)
