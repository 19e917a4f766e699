"""The first code that a backend's interpreter runs: imports from the sources that the host sends, then serves."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import linecache
import os
import sys
import traceback
from collections.abc import Container
from types import ModuleType
from typing import Any


class SentModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, tuple[str, bytes]], plain_folders: Container[str] = ()) -> None:
        self._sources = sources  # module name: file name and content
        self._plain_folders = plain_folders  # packages without __init__.py

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in self._sources:
            return None
        file = self._sources[name][0]
        spec = importlib.machinery.ModuleSpec(name, self, is_package=file.endswith("__init__.py"))
        spec.has_location = name not in self._plain_folders
        spec.origin = file if spec.has_location else None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        file, content = self._sources[module.__name__]
        code = compile(content, file, "exec", dont_inherit=True)
        linecache.cache[file] = (len(content), None, importlib.util.decode_source(content).splitlines(True), file)
        exec(code, module.__dict__)


def _siblings(request: dict[str, Any]) -> Any:
    """The finder for the modules beside the user's files. They were sent, unless it can read a port's folder."""
    siblings = importlib.import_module(request["server"].partition(".")[0] + ".siblings")
    sent = SentModules(request["siblings"], request["plain_folders"])
    find = siblings.in_folder(os.path.dirname(request["port"])) if request["port"] else sent.find_spec
    return siblings.Siblings(find, request["own_files"], request["frameworks"])


def _move_in(channel: Any, request: dict[str, Any]) -> None:
    """On another machine, receives a model's files. It then finds them from its own folder and the working one."""
    os.chdir(os.environ["TENSORPARITY_VISIT"])
    for name, content in iter(channel.receive, None):
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        with open(name, "ab") as file:
            file.write(content)
        channel.send(None)  # or the pieces would pile up in memory
    home, name = os.path.split(os.path.normpath(request["model"]["path"]))
    request["model"]["path"] = os.path.abspath(name)
    for sent, modules in ((request["sources"], request["own_files"]), (request["siblings"], request["siblings"])):
        sent.update({own: (os.path.abspath(os.path.relpath(sent[own][0], home)), sent[own][1]) for own in modules})


def main(channel: Any) -> None:
    request = {**channel.receive(), "send": channel.send}
    if request["visits"]:
        _move_in(channel, request)
    sys.meta_path.insert(0, SentModules(request["sources"]))
    sys.meta_path.insert(1, _siblings(request))
    os.dup2(2, 1)  # execnet has pointed it at /dev/null
    try:
        module, _, name = request["server"].partition(":")
        server = getattr(importlib.import_module(module), name)(request)
        hello = server.hello()
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename in {file for file, _ in request["sources"].values()}]
        own = [f for f in own if "/process/remote/" not in f.filename]
        shown = traceback.format_list(frames[frames.index(own[0]) :] if own else [])
        failure = {
            "error": f"{type(error).__name__}: {error}",
            "where": f"{own[-1].filename}, line {own[-1].lineno}" if own else "",
            "missing": getattr(error, "name", None) if isinstance(error, ModuleNotFoundError) else None,
            "traceback": "".join(shown + traceback.format_exception_only(type(error), error)),
        }
        channel.send({key: value and value.encode(errors="replace").decode() for key, value in failure.items()})
        return
    channel.send(hello)
    for call in channel:
        channel.send(server.answer(call))


if __name__ == "__channelexec__":
    main(globals()["channel"])
