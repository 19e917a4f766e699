"""Turns the words that name models into targets: each with a name, a loader and an interpreter."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.targets import interpreter
from tensorparity._subjects.environments import interpreters, machine
from tensorparity._subjects.plugins.declarations import Backend, Environment, ModelLoader
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.guarded import ONE_THREAD
from tensorparity._subjects.process.launch import ModelFile
from tensorparity._subjects.target import Target
from tensorparity._workloads.models import imports, needs, travelling
from tensorparity._workloads.models.finding import Finder
from tensorparity._workloads.readers import arrays, files
from tensorparity._workloads.readers.hub import within_a_repository
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import listed


class _Place(NamedTuple):
    """Where a model runs."""

    python: str | None
    ssh: list[str]
    env: dict[str, str]


def resolve(
    models: Sequence[object],
    hosts: Sequence[str],
    registry: Registry,
    config: Config,
    options: Options,
    finder: Finder,
    seed: int | None,
) -> list[Target]:
    """The source is first. A model is a word, or a live object. `hosts` holds the values of --ssh."""
    words = _words(models)
    if repeated := [word for word, times in Counter(words[1:]).items() if times > 1]:
        raise UsageError(f"{repeated[0]} is given twice as a target. Name it once.")
    names, found = [_stem(words[0]), *_distinct_names(words[1:])], list[Target]()
    memory: dict[str, float] = {}
    served = {loader.module: list(loader.frameworks) for loader in finder.loaders}
    for given, word, name, place in zip(
        models, words, names, _places(options, hosts, config, words, names), strict=True
    ):
        model = ModelFile(path=word, loaders=served, source=not found, has_modes=bool(options.modes))
        if isinstance(given, str):
            found.append(_target(word, name, place, registry, finder, replace(model, seed=seed)))
            memory[word] = memory.get(word, 0) + _memory(found[-1], finder)
            needs.refuse_past_memory(memory)
        elif place.ssh:
            raise UsageError(
                f"{word} is a live object, which cannot go to another machine. Give a file that builds it."
            )
        else:
            found.append(Target(word, Backend("", ""), [word], python=sys.executable, named=True, model=model))
    return found


def _memory(target: Target, finder: Finder) -> float:
    """That which it needs on this machine. What a .py file loads is unknown."""
    assert target.model
    path = Path(target.model.path)
    return needs.of_model(path, finder.loader(path)) if target.model.loader and not target.ssh else 0


def _words(models: Sequence[object]) -> list[str]:
    """A live object goes by its function's or its class's name, with a number where several targets share that."""

    def word(model: object, role: str) -> str:
        name = model if isinstance(model, str) else getattr(model, "__name__", type(model).__name__)
        return role if name == "<lambda>" else name

    source, *targets = (word(model, "target" if place else "source") for place, model in enumerate(models))
    shared = [
        targets.count(own) > 1 and not isinstance(model, str) for own, model in zip(targets, models[1:], strict=True)
    ]
    return [source, *(f"{own}-{place + 1}" if shared[place] else own for place, own in enumerate(targets))]


def _split(word: str) -> tuple[Path, str]:
    """The path, and the function that is named after it."""
    found = re.fullmatch(r"(.*\.py):(.*)", word)
    return (Path(found[1]).expanduser(), found[2]) if found else (Path(word).expanduser(), "")


def _stem(word: str) -> str:
    path = _split(word)[0]
    return (
        path.stem
        if path.is_file() or (within_a_repository(word) and path.suffix[1:].isalpha())
        else path.resolve().name
    )


def _distinct_names(words: Sequence[str]) -> list[str]:
    """A stem that two share gives way to the function or the suffix as well, and at last to the whole word."""
    forms = [(_stem(word), re.sub(r"\.py(?=:|$)", "", Path(word).name), word) for word in words]
    return [
        next((name for level, name in enumerate(own) if [form[level] for form in forms].count(name) == 1), own[-1])
        for own in forms
    ]


def _places(
    options: Options, hosts: Sequence[str], config: Config, words: Sequence[str], names: Sequence[str]
) -> list[_Place]:
    """The source stays here. Beside --ssh, a --python that names no model is one on the other machine."""
    far = _assigned("--ssh", hosts, words, names)
    if far[0] and not any(far[1:]):
        raise UsageError(f"--ssh names the source {words[0]}, which runs on this machine. Name a target.")
    far[0], pythons = None, _assigned("--python", options.pythons, words, names)
    if any(far):
        named = _assigned("--python", [own for own in options.pythons if "=" in own.lstrip("=")], words, names)
        pythons = [python if host else own for python, own, host in zip(pythons, named, far, strict=True)]
        pythons[0] = None if words[0] in words[1:] else pythons[0]
    return [_place(host, python, config) for host, python in zip(far, pythons, strict=True)]


def _place(host: str | None, python: str | None, config: Config) -> _Place:
    if host is None:
        return _Place(python and interpreter(python, f"--python {python}"), [], {})
    if host.startswith("-"):
        raise UsageError(f"--ssh takes a host, not {host!r}. For options, give the name of a configured backend.")
    entry = config.backends.get(host)
    if entry is None or not entry.ssh:
        return _Place(python or "python3", [host], {})
    env = {name: str(value) for name, value in entry.env.items()}
    return _Place(python or entry.python or "python3", [*entry.ssh_options, entry.ssh], env)


def _assigned(flag: str, assignments: Sequence[str], words: Sequence[str], names: Sequence[str]) -> list[str | None]:
    """A model answers to its name, its stem, its file's name and its word. The last of these is the most exact."""
    aliases = [[_stem(word), name, _split(word)[0].name, word] for word, name in zip(words, names, strict=True)]
    given: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = ("", "", assignment) if os.path.exists(assignment) else assignment.partition("=")
        name, value = (name, value) if value else ("", name)
        if name and not any(name in own for own in aliases):
            raise UsageError(f"{flag} names {name!r}, which is none of these models. {suggestion(name, set(names))}")
        given[name] = value
    return [next((given[alias] for alias in (*reversed(own), "") if alias in given), None) for own in aliases]


def may_tokenise(given: object, registry: Registry) -> bool:
    """Whether a target may bring a tokenizer, so that the source's is needed too."""
    if not isinstance(given, str):
        return False
    path = _split(given)[0]
    suffixes = [suffix for loader in registry.loaders.values() if loader.tokenises for suffix in loader.suffixes]
    others = [suffix for loader in registry.loaders.values() if not loader.tokenises for suffix in loader.suffixes]
    is_whole = path.suffix.lower() in suffixes or not (path.is_file() or path.suffix.lower() in others)
    return b"token_ids" in path.read_bytes() if path.suffix == ".py" and path.is_file() else is_whole


def _target(word: str, name: str, place: _Place, registry: Registry, finder: Finder, model: ModelFile) -> Target:
    """`model` holds what is the same for any file."""
    path, function = _split(word)
    found = finder.path(word, path)
    path = found.absolute()
    if path.suffix == ".py" and path.is_file():
        files.first_bytes(path, arrays.INPUTS.file_bytes)
        modules = imports.needed(path, {function or "model"})
        used = [loader for loader in finder.loaders if modules.intersection(loader.frameworks)]
        imported = sorted({framework for loader in used for framework in modules.intersection(loader.frameworks)})
        function, module = function or "model", ""
        sent = travelling.of_code(path, finder.loaders) if place.ssh else {}
    else:
        used = [finder.loader(found)]
        imported, module = list(used[0].needs), used[0].module
        sent = travelling.of_model(Path(os.path.abspath(path)), used[0]) if place.ssh else {}
    model = replace(model, path=str(path), function=function, loader=module, needs=imported, files=sent)
    # The models take turns, so each may use every core. Threads that spin while they wait would starve the other's.
    defaults = {**dict.fromkeys(ONE_THREAD, str(machine.cores())), "OMP_WAIT_POLICY": "PASSIVE"}
    threads = {variable: value for variable, value in defaults.items() if variable not in os.environ and not place.ssh}
    serving = [loader for loader in used if all(_holds(loader.environment, other) for other in used)]
    backend, port = registry.lender((serving or used)[0].environment if used else None), path if function else None
    env = threads | place.env
    target = Target(name, backend, [word], port, place.python, env=env, ssh=place.ssh, named=True, model=model)
    if used and not serving and not interpreters.existing(target):
        raise UsageError(
            f"{word} imports {listed(imported)}, and no managed environment has them all. "
            f"Name an interpreter that does with --python {name}=PATH, or keep each model in a file of its own."
        )
    return target


def _holds(environment: Environment | None, loader: ModelLoader) -> bool:
    return environment == loader.environment or bool(environment and set(loader.frameworks) <= set(environment.also))
