"""Lets a user's file import the modules beside it. The scripts that `explain` writes get a copy of this one."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType
from typing import Any

_STANDARD = os.path.join(os.path.dirname(os.__file__), "")


class Siblings:
    """A finder that prefers the module beside the file, as `python FILE` would, except where a framework would break.

    The standard library, the frameworks and the packages that another installed one requires keep their names.
    """

    def __init__(
        self, find: Callable[[str], ModuleSpec | None], files: Iterable[str], frameworks: Iterable[str]
    ) -> None:
        """`find` looks beside the user's files, and `files` are their names as modules."""
        self._find = find
        self._users = set(files)
        self._frameworks = set(frameworks)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if "." in name:  # an editable install would offer its own submodule
            return self._find(name) if name.partition(".")[0] in self._users else None
        own = self._find(name)
        if own is None or not self._prefers(own, name):
            return None
        self._users.add(name)
        return own

    def _prefers(self, own: ModuleSpec, name: str) -> bool:
        importer = _importer()
        by_user = importer.get("__name__", "").partition(".")[0] in self._users
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        other = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if own.origin == importer.get("__file__", ""):  # a port that is named after its library
            return False
        if other is None:
            return by_user and (own.origin is not None or name not in self._frameworks)
        if name in self._frameworks:
            return False
        if own.origin is None:  # a folder without __init__.py joins others of its kind, and yields to anything else
            own.submodule_search_locations = [*_folders(own), *_folders(other)]
            return other.origin is None and (by_user or not _is_installed(other))
        if _is_installed(other):
            return by_user and not _is_required(name)
        # A library may import for the user, as pickle does.
        standard = other.origin in ("built-in", "frozen") or str(other.origin).startswith(_STANDARD)
        return not standard and not _is_required(name)


def in_folder(folder: str) -> Callable[[str], ModuleSpec | None]:
    def find(name: str) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        return PathFinder.find_spec(name, getattr(sys.modules.get(parent), "__path__", []) if parent else [folder])

    return find


def _importer() -> dict[str, Any]:
    """The variables of the module that asks."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_globals is globals() or "importlib" in frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame.f_globals if frame else {}


def _folders(spec: ModuleSpec) -> list[str]:
    return list(spec.submodule_search_locations or ())


def _is_installed(spec: ModuleSpec) -> bool:
    return any(re.search(r"/(site|dist)-packages/", place) for place in [spec.origin or "", *_folders(spec)])


def _is_required(module: str) -> bool:
    """Whether the module came with a package that another one depends on. An editable install lists no modules."""
    from importlib.metadata import distributions  # slow, and only a clash of names needs it

    def normal(requirement: str) -> str:
        return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()

    packages = list(distributions())
    required = {normal(line) for package in packages for line in package.requires or () if "extra ==" not in line}
    return any(
        re.search(rf"^{re.escape(module)}[/.]", package.read_text("RECORD") or "", re.M)
        and normal(package.metadata["Name"] or "") in required
        for package in packages
    )
