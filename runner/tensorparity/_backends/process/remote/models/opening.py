"""Opens a model: through the loader for its kind of file, or by calling a function in the user's file."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import inspect
import random
import sys
from typing import Any

import numpy as np

from .functions import Function
from .tensors import Reader


class Refused(Exception):
    """The user can put it right, and the message says how."""


class Opened:
    """`model` is None where its framework lacks the device."""

    def __init__(self, request: dict[str, Any]) -> None:
        described, device = request["model"], request["variant"]["device"]
        self._candidates: dict[str, list[str]] = described["loaders"]
        self._first: str = described["loader"]
        if (seed := described["seed"]) is not None:  # so that two processes draw the same weights
            random.seed(seed)
            np.random.seed(seed % 2**32)
            self.loaders = self._loaders(described["needs"])
            self._call_each("seed", seed % 2**32)
        self.file = None
        if described["function"]:
            sys.modules.pop(request["module"], None)  # a model that the file holds may have been converted since
            self.file = importlib.import_module(request["module"])
        self.loaders = self._loaders({*(sys.modules if self.file else ()), *described["needs"]})
        self.devices = ["cpu"]
        for owner in [*self.loaders, self.file]:
            if callable(getattr(owner, "devices", None)):
                self.devices = list(dict.fromkeys([*self.devices, *owner.devices()]))  # type: ignore[union-attr]
        self.model: Any = None
        if device not in self.devices:
            return
        self._call_each("setup", device)
        if request["variant"]["precision"] == "full":
            self._call_each("disable_tf32")
        if self.file:
            self.model = self._from_file(described["path"], described["function"], device)
        else:
            self.reader = Reader(self.loaders)
            self.model = importlib.import_module(described["loader"]).load(described["path"], device)

    def _loaders(self, frameworks: Any) -> list[Any]:
        """Those of the frameworks that are in use. No other framework is imported."""
        used = [module for module, names in self._candidates.items() if any(name in frameworks for name in names)]
        found = [importlib.import_module(self._first)] if self._first else []
        for module in used:
            with contextlib.suppress(ImportError):  # a file may use a tokenizer, say, without the framework behind it
                found.append(importlib.import_module(module))
        return list(dict.fromkeys(found))

    def _call_each(self, name: str, *arguments: Any) -> None:
        for loader in self.loaders:
            if hasattr(loader, name):
                getattr(loader, name)(*arguments)

    def _from_file(self, path: str, name: str, device: str) -> Any:
        if not hasattr(self.file, name):
            own = [key for key, value in vars(self.file).items() if getattr(value, "__module__", "") == self._module]
            near = difflib.get_close_matches(name, own, n=1)
            step = (
                f"Did you mean {path}:{near[0]}?" if near else "Add one that returns the model, or write FILE.py:NAME."
            )
            raise Refused(f"{path} has no function {name}(). {step}")
        made = getattr(self.file, name)
        if not self._wrapped(made, None):
            if not callable(made) or any(p["required"] for p in parameters(made)[0]):
                raise Refused(f"In {path}, {name} must be a function without arguments that returns the model.")
            made = made()
        self.loaders = self._loaders(sys.modules)  # the function may have imported its framework itself
        self.reader = Reader(self.loaders, self.file)
        if model := self._wrapped(made, device):
            return model
        if not callable(made):
            raise Refused(
                f"In {path}, {name}() returns {'None' if made is None else 'a ' + type(made).__name__}. "
                "Return the model, or a function that takes the inputs as NumPy arrays."
            )
        if not hasattr(self.file, "devices"):
            self.devices = ["cpu"]
        return Function(made, self.file, self.reader, self.loaders, device)

    @property
    def _module(self) -> str:
        return str(getattr(self.file, "__name__", ""))

    def _wrapped(self, made: Any, device: str | None) -> Any:
        wrappers = (loader.wrap(made, device) for loader in self.loaders if hasattr(loader, "wrap"))
        return next(filter(None, wrappers), None)


def parameters(function: Any) -> tuple[list[dict[str, Any]], bool]:
    """A function's named parameters, and whether it takes other names too."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a compiled function may have no signature
        return [], True
    named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [{"name": p.name, "required": p.default is p.empty} for p in named], len(named) < len(found)
