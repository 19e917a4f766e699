"""Which backends run: registered ones, other versions of them, port files, and those that the configuration names."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tensorparity._execution.planning.config import Config, NamedBackend
from tensorparity._subjects.plugins.declarations import Backend, Build, Environment
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.target import Target
from tensorparity_core.errors import UsageError, suggestion


def resolve(
    registry: Registry, backends: Sequence[str], pythons: Sequence[str] = (), config: Config | None = None
) -> list[Target]:
    """`backends` and `pythons` hold the values of -b and --python."""
    config = config or Config()
    implied = [name for name, backend in registry.backends.items() if backend.default] if not backends else []
    if "all" in backends:
        implied = [*registry.backends, *config.backends]
    targets: dict[str, Target] = {}
    for word in [*(word for word in backends if word != "all"), *implied]:
        target = _configured(registry, config, word) if word in config.backends else _target(registry, config, word)
        target = replace(target, named=word in backends, explicit=word in backends or word in config.backends)
        target = replace(target, witnesses=registry.witnesses)
        if config.named_by_user:
            target = replace(target, arguments=[*target.arguments, "--config", str(config.path)])
        other = targets.setdefault(target.name, target)
        if (other.port and other.port.resolve()) != (target.port and target.port.resolve()):
            raise UsageError(f"Two backends would be named {target.name!r}. Rename {target.port or other.port}.")
    for assignment in pythons:
        name, _, path = assignment.partition("=")
        if not path:
            raise UsageError(
                f"--python takes NAME=PATH, not {assignment!r}. For example: --python my_port=.venv/bin/python"
            )
        if name not in targets:
            raise UsageError(
                f"--python names {name!r}, which is not a backend of this run. {suggestion(name, targets)}"
            )
        target = targets[name]
        python = path if target.ssh else interpreter(path, f"--python {assignment}")
        arguments = [*target.arguments, "--python", f"{name}={python}"]
        targets[name] = replace(target, python=python, arguments=arguments, explicit=True)
    return list(targets.values())


def _target(registry: Registry, config: Config, word: str) -> Target:
    name, pinned, version = word.partition("==")
    if name in registry.backends:
        backend = registry.backends[name]
        backend = _at_version(backend, version) if pinned else backend
        added = {i.spec: str(i.module) for i in registry.implementations.values() if i.backend == name}
        return Target(word, backend, ["-b", word], pinned=bool(pinned), implementations=added)
    path = Path(word).expanduser()
    if any(path.suffix.lower() in loader.suffixes for loader in registry.loaders.values()):
        raise whole_model(word)
    if path.suffix != ".py" and os.sep not in word:
        port = [f"{word}.py"] if os.path.isfile(f"{word}.py") else []
        hint = suggestion(name, [*registry.backends, *config.backends, "all", *port])
        problems = "".join(f"\n{problem}" for problem in registry.problems)
        raise UsageError(f"Unknown backend {name!r}. {hint} A port is named by its path: -b my_port.py.{problems}")
    if not path.is_file():
        hint = suggestion(path.name, (file.name for file in path.parent.glob("*.py")))
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"The port {word} {cause}. {hint if hint.endswith('?') else 'Give the path of a .py file.'}")
    return Target(path.stem, Backend(path.stem, module=path.stem), ["-b", word], port=path)


def whole_model(word: str) -> UsageError:
    command = shlex.join(["tensorparity", "compare", "SOURCE", word])
    return UsageError(f"{word} is a whole model. To check it against the model that it was made from, run: {command}")


def _at_version(backend: Backend, version: str) -> Backend:
    """The backend with another version in the first requirement of each build, which is its framework."""
    if not re.fullmatch(r"\d[\w.!]*", version):
        raise UsageError(f"{backend.name}=={version} names no version. Write it like {backend.name}==1.2.3.")
    if backend.environment is None:
        raise UsageError(f"{backend.name} declares no environment to install a version in. Use --python.")

    def repinned(build: Build) -> Build:
        first, *others = build.requirements
        parts = re.match(r"([\w.-]+(?:\[.*?\])?)\s*(===)?[^+;]*(.*)", first)
        assert parts
        pinned = f"{parts[1]}{parts[2] or '=='}{version}{parts[3]}"
        return replace(build, requirements=[pinned, *others], companions=build.companions if pinned == first else ())

    declared = backend.environment
    builds = [repinned(build) for build in declared.builds]
    return replace(backend, environment=replace(declared, name=f"{declared.name}@{version}", builds=builds))


def _configured(registry: Registry, config: Config, name: str) -> Target:
    entry: NamedBackend = config.backends[name]
    where = f"{config.path}, [backend.{name}]"
    try:
        target = _target(registry, Config(), entry.plugin)
    except UsageError as error:
        raise UsageError(f"{where}: `plugin` must be a registered backend or a port. {error}") from error
    if entry.requirements:
        builds = [Build(["numpy", *entry.requirements])]
        declared = target.backend.environment
        python = entry.python or (declared.python if declared else None)
        environment = Environment(name, provides="", builds=builds, python=python)
        target = replace(target, backend=replace(target.backend, environment=environment), pinned=True)
    elif entry.ssh:
        target = replace(target, python=entry.python or "python3", ssh=[*entry.ssh_options, entry.ssh])
    elif entry.python:
        target = replace(target, python=interpreter(entry.python, f"{where}, python = {entry.python!r}"))
    env = {key: str(value) for key, value in entry.env.items()}
    return replace(target, name=name, arguments=["-b", name], env=env, configuration=config.path)


def interpreter(path: str, where: str) -> str:
    path = os.path.expanduser(path)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if found is None:
        raise UsageError(f"{where}: no interpreter is there. Give a python executable or its environment.")
    return os.path.abspath(found)  # not resolved: behind its link, a venv's Python has lost its packages
