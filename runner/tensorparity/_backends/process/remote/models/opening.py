"""Opens a model: through the loader for its kind of file, or by calling a function in the user's file."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import inspect
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrivals import after_importing
from .functions import Function
from .tensors import Reader


class Refused(Exception):
    """The user can put it right, and the message says how."""


class Opened:
    """`model` is None where its framework lacks the device."""

    def __init__(self, request: dict[str, Any]) -> None:
        described = self._described = request["model"]
        self._device: str = request["variant"]["device"]
        self._full_precision = request["variant"]["precision"] == "full"
        self._frameworks = {name for names in described["loaders"].values() for name in names}
        self._ready: list[Any] = []  # the loaders that were set up
        self.loaders: list[Any] = []
        self.devices = ["cpu"]
        self.file: Any = None
        self.model: Any = None
        if described["seed"] is not None:  # so that two processes draw the same weights
            random.seed(described["seed"])
            np.random.seed(described["seed"] % 2**32)
        if described["function"]:
            self._import(request["module"])
            if self._set_up() or not all(name in sys.modules for name in described["needs"]):
                self.model = self._from_file(described["path"], described["function"])
        elif self._set_up(described["needs"]):
            self.reader = Reader(self.loaders)
            self.model = importlib.import_module(described["loader"]).load(described["path"], self._device)
        if described["source"] and hasattr(self.model, "as_source"):
            self.model.as_source()

    def _import(self, module: str) -> None:
        """The file imports its frameworks itself, since it may first set variables that they read only then."""
        self._adopt()
        for loader in self.loaders:  # there are some only if the file was loaded before
            if hasattr(loader, "before_reload"):
                loader.before_reload()
        sys.modules.pop(module, None)  # a model that the file holds may have been converted since
        with after_importing(self._frameworks, self._adopt):
            self.file = importlib.import_module(module)

    def _adopt(self, needs: Sequence[str] = ()) -> None:
        """Finds the loaders of the frameworks that have come into use, and seeds those."""
        imported = sys.modules if self._described["function"] else ()
        while (found := self._loaders({*imported, *needs})) != self.loaders:  # a loader may import another's framework
            for loader in found:
                if loader not in self.loaders and self._described["seed"] is not None and hasattr(loader, "seed"):
                    loader.seed(self._described["seed"] % 2**32)
            self.loaders = found

    def _set_up(self, needs: Sequence[str] = ()) -> bool:
        """Gives the device and the precision to each framework that lacks them. Says whether any has that device."""
        self._adopt(needs)
        owners = [owner for owner in [*self.loaders, self.file] if callable(getattr(owner, "devices", None))]
        offered = {owner: owner.devices() for owner in owners if owner not in self._ready}
        self.devices = list(dict.fromkeys([*self.devices, *(name for names in offered.values() for name in names)]))
        for loader in self.loaders:
            if loader not in self._ready and self._device in ("cpu", *offered.get(loader, self.devices)):
                self._ready.append(loader)
                if hasattr(loader, "setup"):
                    loader.setup(self._device)
                if self._full_precision and hasattr(loader, "disable_tf32"):
                    loader.disable_tf32()
        return self._device in self.devices

    def _loaders(self, frameworks: set[str]) -> list[Any]:
        """Those of the frameworks that are in use. No other framework is imported."""
        used = [module for module, names in self._described["loaders"].items() if frameworks.intersection(names)]
        found = [importlib.import_module(first)] if (first := self._described["loader"]) else []
        for module in used:
            with contextlib.suppress(ImportError):  # a file may use a tokenizer, say, without the framework behind it
                found.append(importlib.import_module(module))
        return list(dict.fromkeys(found))

    def _from_file(self, path: str, name: str) -> Any:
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
            with after_importing(self._frameworks, self._set_up):
                made = made()
        if not self._set_up(self._described["needs"]):  # the model may import one only when it is called
            return None
        self.reader = Reader(self.loaders, self.file)
        if model := self._wrapped(made, self._device):
            return model
        if not callable(made):
            raise Refused(
                f"In {path}, {name}() returns {'None' if made is None else 'a ' + type(made).__name__}. "
                "Return the model, or a function that takes the inputs as NumPy arrays."
            )
        if not hasattr(self.file, "devices"):
            self.devices = ["cpu"]
        return Function(made, self.file, self.reader, self.loaders, self._device)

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
