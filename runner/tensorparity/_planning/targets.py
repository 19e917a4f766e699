"""Which backends run: registered names and port files."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tensorparity._plugins.declarations import Backend
from tensorparity._plugins.registry import Registry
from tensorparity_reports._errors import UsageError, suggestion


@dataclass(frozen=True)
class Target:
    backend: Backend
    port: Path | None = None  # the file, when the backend is one
    python: str | None = None  # the interpreter that the user named
    explicit: bool = True  # asked for by name, so that being unavailable is an error

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def arguments(self) -> list[str]:
        """The flags that select it again."""
        python = ["--python", f"{self.name}={self.python}"] if self.python else []
        return ["-b", str(self.port or self.name), *python]


def resolve(registry: Registry, backends: Sequence[str], pythons: Sequence[str] = ()) -> list[Target]:
    """`backends` and `pythons` hold the values of -b and --python."""
    found = [_target(registry, word) for word in backends if word != "all"]
    if "all" in backends or not backends:
        found += [Target(b, explicit=False) for b in registry.backends.values() if b.default or backends]
    targets: dict[str, Target] = {}
    for target in found:
        other = targets.setdefault(target.name, target)
        if (other.port and other.port.resolve()) != (target.port and target.port.resolve()):
            raise UsageError(f"Two backends would be named {target.name!r}. Rename {target.port or other.port}.")
    for assignment in pythons:
        name, python = _python(assignment, targets)
        targets[name] = replace(targets[name], python=python, explicit=True)
    return list(targets.values())


def _target(registry: Registry, word: str) -> Target:
    if word in registry.backends:
        return Target(registry.backends[word])
    path = Path(word).expanduser()
    if path.suffix != ".py" and os.sep not in word:
        ports = [str(file) for file in Path().glob("*.py")]
        hint = suggestion(word, [*registry.backends, "all", *(port for port in ports if port == f"{word}.py")])
        problems = "".join(f"\n{problem}" for problem in registry.problems)
        raise UsageError(f"Unknown backend {word!r}. {hint} A port is named by its path: -b my_port.py.{problems}")
    if not path.is_file():
        hint = suggestion(path.name, (file.name for file in path.parent.glob("*.py")))
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"The port {word} {cause}. {hint if hint.endswith('?') else 'Give the path of a .py file.'}")
    return Target(Backend(path.stem, module=path.stem), port=path)


def _python(assignment: str, targets: dict[str, Target]) -> tuple[str, str]:
    name, _, path = assignment.partition("=")
    if not path:
        raise UsageError(f"--python takes NAME=PATH, not {assignment!r}. For example: --python torch=.venv/bin/python")
    if name not in targets:
        raise UsageError(f"--python names {name!r}, which is not a backend of this run. {suggestion(name, targets)}")
    path = os.path.expanduser(path)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise UsageError(
            f"--python {assignment}: no interpreter is there. Give a python executable or its environment."
        )
    return name, os.path.abspath(found)  # not resolved: behind its link, a venv's Python has lost its packages
