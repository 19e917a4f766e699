"""tensorparity.toml, or [tool.tensorparity] in pyproject.toml: defaults for a run, and named backends."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from tensorparity._execution.planning.options import Options
from tensorparity_core.errors import UsageError, suggestion

_DEFAULTS = [name for name in Options.__struct_fields__ if name not in ("pythons", "shard")]


class NamedBackend(msgspec.Struct, frozen=True, kw_only=True):
    plugin: str = ""  # a registered backend, or a port's file; by default the table's own name
    python: str = ""  # an interpreter; with requirements, a version such as "3.10"
    requirements: list[str] = []
    env: dict[str, str | int] = {}
    ssh: str = ""
    ssh_options: list[str] = []


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    named_by_user: bool = False
    defaults: dict[str, Any] = field(default_factory=dict)
    backends: dict[str, NamedBackend] = field(default_factory=dict)

    def options(self, given: Mapping[str, Any]) -> Options:
        """What the user gives, over the defaults. None is not given."""
        given = {name: value for name, value in given.items() if value is not None}
        # Specs and families add up, so either one on the command line replaces both.
        dropped = ("specs", "families") if given.keys() & {"specs", "families"} else ()
        try:
            return msgspec.convert({**{k: v for k, v in self.defaults.items() if k not in dropped}, **given}, Options)
        except msgspec.ValidationError as error:
            raise UsageError(f"Wrong option: {error}.") from error

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        return replace(self, defaults={**self.defaults, **defaults})

    def narrowing(self, given: Mapping[str, Any], options: Options) -> list[str]:
        """The settings of this file that leave cases out of a run with these options, which no flag has replaced."""
        return [
            f"{key} = {json.dumps(self.defaults[key], ensure_ascii=False)} in {self.path}"
            for key in ("specs", "families", "dtypes", "keyword")
            if given.get(key) is None and self.defaults.get(key) and self.defaults[key] == getattr(options, key)
        ]


def load(named: str | os.PathLike[str] | None = None) -> Config:
    """The named file, or else the nearest one in the working folder or above it."""
    if named is not None:
        path = Path(named)
        return _parse(path, _read(path) or {}, named_by_user=True)
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "tensorparity.toml", folder / "pyproject.toml"):
            if os.path.isfile(path) and (table := _read(path)) is not None:
                return _parse(Path(os.path.relpath(path)), table, named_by_user=False)
    return Config()


def _read(path: Path) -> dict[str, Any] | None:
    shared = path.name == "pyproject.toml"
    try:
        content = path.read_bytes()
        if shared and b"tensorparity" not in content:
            return None  # not ours to complain about, even if it is broken
        document = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(
            f"Cannot read the configuration {path}: {error}. It is TOML, with lines such as timeout = 60."
        ) from error
    tool = document.get("tool")
    table = tool.get("tensorparity") if isinstance(tool, dict) else None
    return table if table is not None or shared else document


def _parse(path: Path, table: Any, named_by_user: bool) -> Config:
    def beside(name: str) -> str:
        return os.path.join(path.parent, os.path.expanduser(name)) if path.parent != Path() else name

    try:
        defaults = msgspec.convert(table, dict[str, Any]).copy()
        _check_keys(path, "", defaults, [*_DEFAULTS, "backend"])
        tables = msgspec.convert(defaults.pop("backend", {}), dict[str, dict[str, Any]])
        if isinstance(defaults.get("backends"), dict):
            raise UsageError(f"{path}: `backends` lists what runs by default. Define one under [backend.NAME].")
        msgspec.convert(defaults, Options)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {error}. Give that key such a value, or remove it.") from error
    defaults |= {key: beside(defaults[key]) for key in ("out", "findings") if key in defaults}
    for key in defaults.keys() & {"backends", "specs"}:
        defaults[key] = [beside(word) if word.endswith(".py") else word for word in defaults[key]]

    backends = {}
    for name, keys in tables.items():
        backend = _backend(path, name, keys)
        local = os.sep in backend.python or backend.python.startswith(".")
        backends[name] = msgspec.structs.replace(
            backend,
            plugin=beside(backend.plugin) if backend.plugin.endswith(".py") else backend.plugin or name,
            python=beside(backend.python) if local and not backend.ssh else backend.python,
        )
    return Config(path, named_by_user, defaults, backends)


def _backend(path: Path, name: str, keys: dict[str, Any]) -> NamedBackend:
    where = f"{path}, [backend.{name}]"
    _check_keys(path, f" in [backend.{name}]", keys, NamedBackend.__struct_fields__)
    try:
        backend = msgspec.convert(keys, NamedBackend)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {error}. Give that key such a value, or remove it.") from error
    version = bool(re.fullmatch(r"\d+\.\d+", backend.python))
    if name == "all" or not re.fullmatch(r"\w[\w.-]*", name):
        raise UsageError(f"{where}: use letters, digits, '.', '_' and '-' in the name, and not 'all'.")
    if backend.requirements and (backend.ssh or (backend.python and not version)):
        raise UsageError(f"{where}: requirements build a new local environment. Drop ssh, or python's path.")
    if version and not backend.requirements:
        raise UsageError(f"{where}: python = {backend.python!r} needs requirements. Add them, or give a path.")
    if backend.ssh.startswith("-") or (backend.ssh_options and not backend.ssh):
        raise UsageError(f"{where}: ssh names the host, and ssh_options holds its options.")
    wrong = [variable for variable in backend.env if not re.fullmatch(r"[A-Za-z_]\w*", variable)]
    if wrong:
        raise UsageError(f"{where}: {wrong[0]!r} cannot be the name of an environment variable. Rename it.")
    return backend


def _check_keys(path: Path, where: str, table: Iterable[str], known: Iterable[str]) -> None:
    for key in table:
        if key not in known:
            raise UsageError(f"{path}: unknown key {key!r}{where}. {suggestion(key, known)}")
