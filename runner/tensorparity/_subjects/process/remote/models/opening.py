"""Opens a model: through the loader for its kind of file, or by calling a function in the user's file."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import inspect
import random
import sys
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from . import contract
from .arrivals import after_importing
from .contract import LoaderModule
from .functions import Function
from .tensors import Reader


class Refused(Exception):
    """The user can put it right, and the message says how."""


class OpenModel:
    """A model with the loaders that serve it. `model` is None where its framework lacks the device."""

    reader: Reader

    def __init__(self) -> None:
        self.loaders: list[LoaderModule] = []
        self.devices = ["cpu"]
        self.file: Any = None
        self.made: Any = None  # what the file's function returned
        self.model: Any = None


class OpenedFile(OpenModel):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__()
        described = self._described = request["model"]
        self._device: str = request["variant"]["device"]
        self._full_precision = request["variant"]["precision"] == "full"
        self._frameworks = {name for names in described["loaders"].values() for name in names}
        self._ready: list[Any] = []  # the loaders that were set up
        if described["seed"] is not None:  # so that two processes draw the same weights
            random.seed(described["seed"])
            np.random.seed(described["seed"] % 2**32)
        if described["function"]:
            self._import(request["module"])
            if self._set_up() or not all(name in sys.modules for name in described["needs"]):
                self.model = self._from_file(described["path"], described["function"])
        elif self._set_up(described["needs"]):
            self.reader = Reader(self.loaders)
            self.model = contract.model(contract.loader(described["loader"]).load(described["path"], self._device))
        own = [self.file] if hasattr(self.file, "disable_tf32") else []
        for owner in [*self._ready, *own] if self._full_precision else ():  # the user's code may have turned it on
            owner.disable_tf32()
        if described["source"] and self.model is not None:
            self.model.as_source()
        elif described["has_modes"] and self.model is not None and "compile" in contract.defined(self.model):
            self.model.compile(False)

    def _import(self, module: str) -> None:
        """The file imports its frameworks itself, since it may first set variables that they read only then."""
        self._adopt()
        for loader in self.loaders:  # there are some only if the file was loaded before
            loader.before_reload()
        sys.modules.pop(module, None)  # a model that the file holds may have been converted since
        with after_importing(self._frameworks, self._adopt):
            self.file = importlib.import_module(module)

    def _adopt(self, needs: Sequence[str] = ()) -> None:
        """Finds the loaders of the frameworks that have come into use, and seeds those."""
        imported = sys.modules if self._described["function"] else ()
        while (found := self._loaders({*imported, *needs})) != self.loaders:  # a loader may import another's framework
            for loader in found:
                if loader not in self.loaders and self._described["seed"] is not None:
                    loader.seed(self._described["seed"] % 2**32)
            self.loaders = found

    def _set_up(self, needs: Sequence[str] = ()) -> bool:
        """Gives the device and the precision to each framework that lacks them. Says whether any has that device."""
        self._adopt(needs)
        owners = [loader for loader in self.loaders if "devices" in contract.defined(loader)]
        owners += [self.file] if callable(getattr(self.file, "devices", None)) else []
        offered = {owner: owner.devices() for owner in owners if owner not in self._ready}
        self.devices = list(dict.fromkeys([*self.devices, *(name for names in offered.values() for name in names)]))
        for loader in self.loaders:
            if loader not in self._ready and self._device in ("cpu", *offered.get(loader, self.devices)):
                self._ready.append(loader)
                loader.setup(self._device)
                if self._full_precision:
                    loader.disable_tf32()
        return self._device in self.devices

    def _loaders(self, frameworks: set[str]) -> list[LoaderModule]:
        first = [contract.loader(module)] if (module := self._described["loader"]) else []
        return list(dict.fromkeys([*first, *in_use(self._described["loaders"], frameworks)]))

    def _from_file(self, path: str, name: str) -> Any:
        if not hasattr(self.file, name):
            own = [key for key, value in vars(self.file).items() if getattr(value, "__module__", "") == self._module]
            near = difflib.get_close_matches(name, own, n=1)
            step = (
                f"Did you mean {path}:{near[0]}?" if near else "Add one that returns the model, or write FILE.py:NAME."
            )
            raise Refused(f"{path} has no function {name}(). {step}")
        made = getattr(self.file, name)
        if not contract.wrapped(self.loaders, made, None):
            if not callable(made) or any(p["required"] for p in parameters(made)[0]):
                raise Refused(f"In {path}, {name} must be a function without arguments that returns the model.")
            with after_importing(self._frameworks, self._set_up):
                made = made()
        if not self._set_up(self._described["needs"]):  # the model may import one only when it is called
            return None
        self.reader, self.made = Reader(self.loaders, self.file), made
        if model := contract.wrapped(self.loaders, made, self._device):
            return model
        if not callable(made):
            raise Refused(
                f"In {path}, {name}() returns {'None' if made is None else 'a ' + type(made).__name__}. "
                "Return the model, or a function that takes the inputs as NumPy arrays."
            )
        if not hasattr(self.file, "devices"):
            self.devices = ["cpu"]
        return contract.model(Function(made, self.file, self.reader, self.loaders, self._device))

    @property
    def _module(self) -> str:
        return str(getattr(self.file, "__name__", ""))


def in_use(loaders: Mapping[str, Sequence[str]], imported: Container[str]) -> list[LoaderModule]:
    """Of loaders' modules with the frameworks that they serve, those of one that is imported. No other one is."""
    found = []
    for module in (module for module, names in loaders.items() if any(name in imported for name in names)):
        with contextlib.suppress(ImportError):  # a file may use a tokenizer, say, without the framework behind it
            found.append(contract.loader(module))
    return found


def parameters(function: Any) -> tuple[list[dict[str, Any]], bool]:
    """A function's named parameters, and whether it takes other names too."""
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a compiled function may have no signature
        return [], True
    named = [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [{"name": p.name, "required": p.default is p.empty} for p in named], len(named) < len(found)
