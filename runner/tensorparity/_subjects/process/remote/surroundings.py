"""What a backend's process can tell about the code that it runs."""

from __future__ import annotations

import ast
import contextlib
import os
import sys
import sysconfig
from collections.abc import Container


def names_used(source: bytes) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def files(sent: Container[str]) -> dict[str, int]:
    """When each folder of packages was last changed, which an install does, and each module from elsewhere.

    `sent` names the modules that the host has sent, whose content it knows.
    """
    folders = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}
    inside = tuple(os.path.join(folder, "") for folder in folders)
    paths = [sysconfig.get_path("purelib")]
    for name, module in list(sys.modules.items()):
        with contextlib.suppress(Exception):  # a lazy module may raise anything
            path = object.__getattribute__(module, "__dict__")["__file__"]
            if name not in sent and not path.startswith(inside):
                paths.append(path)
    return {os.path.abspath(path): os.stat(path).st_mtime_ns for path in paths if os.path.exists(path)}
