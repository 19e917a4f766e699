"""Turns the words that name models into targets: each with a name, a loader and an interpreter."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from tensorparity._execution.planning.targets import interpreter
from tensorparity._subjects.environments import interpreters, machine
from tensorparity._subjects.plugins.declarations import Backend, ModelLoader
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.guarded import ONE_THREAD
from tensorparity._subjects.process.launch import ModelFile
from tensorparity._subjects.target import Target
from tensorparity._workloads.models import imports
from tensorparity._workloads.readers import arrays, files
from tensorparity._workloads.readers.model_files import ModelFiles, is_hub_name
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import listed

_HUB_MARKER = "config.json"
_PICKLES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle", ".pdparams")
_OWN_FILE = "write a .py file whose model() builds the model and loads its weights"


def resolve(
    models: Sequence[object],
    pythons: Sequence[str],
    registry: Registry,
    download: Callable[[str], Path],
    seed: int | None,
) -> list[Target]:
    """The source is first. A model is a word, or a live object. `download` gives the folder of a model on the Hub."""
    words = _words(models)
    if repeated := [word for word, times in Counter(words[1:]).items() if times > 1]:
        raise UsageError(f"{repeated[0]} is given twice as a target. Name it once.")
    names = [_stem(words[0]), *_distinct_names(words[1:])]
    chosen = _pythons(pythons, words, names)
    return [
        _target(word, name, python, registry, download, seed, source=not place)
        if isinstance(models[place], str)
        else _live(word, registry, source=not place)
        for place, (word, name, python) in enumerate(zip(words, names, chosen, strict=True))
    ]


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


def _live(word: str, registry: Registry, source: bool) -> Target:
    model = ModelFile(path=word, loaders=_served(registry), source=source)
    return Target(word, Backend("", ""), [word], python=sys.executable, named=True, model=model)


def _served(registry: Registry) -> dict[str, list[str]]:
    return {loader.module: list(loader.frameworks) for loader in registry.loaders.values()}


def _split(word: str) -> tuple[Path, str]:
    """The path, and the function that is named after it."""
    found = re.fullmatch(r"(.*\.py):(.*)", word)
    return (Path(found[1]).expanduser(), found[2]) if found else (Path(word).expanduser(), "")


def _stem(word: str) -> str:
    path = _split(word)[0]
    return path.stem if path.is_file() else path.resolve().name


def _distinct_names(words: Sequence[str]) -> list[str]:
    """A stem that two share gives way to the function or the suffix as well, and at last to the whole word."""
    forms = [(_stem(word), re.sub(r"\.py(?=:|$)", "", Path(word).name), word) for word in words]
    return [
        next((name for level, name in enumerate(own) if [form[level] for form in forms].count(name) == 1), own[-1])
        for own in forms
    ]


def _pythons(assignments: Sequence[str], words: Sequence[str], names: Sequence[str]) -> list[str | None]:
    """A model answers to its name, its stem, its file's name and its word. The last of these is the most exact."""
    aliases = [[_stem(word), name, _split(word)[0].name, word] for word, name in zip(words, names, strict=True)]
    given: dict[str, str] = {}
    for assignment in assignments:
        name, _, path = ("", "", assignment) if os.path.exists(assignment) else assignment.partition("=")
        name, path = (name, path) if path else ("", name)
        if name and not any(name in own for own in aliases):
            raise UsageError(f"--python names {name!r}, which is none of these models. {suggestion(name, set(names))}")
        given[name] = interpreter(path, f"--python {assignment}")
    return [next((given[alias] for alias in (*reversed(own), "") if alias in given), None) for own in aliases]


def may_tokenise(given: object, registry: Registry) -> bool:
    """Whether a target may bring a tokenizer, so that the source's is needed too."""
    if not isinstance(given, str):
        return False
    path = _split(given)[0]
    suffixes = [suffix for loader in registry.loaders.values() if loader.tokenises for suffix in loader.suffixes]
    is_whole = not path.is_file() or path.suffix.lower() in suffixes
    return b"token_ids" in path.read_bytes() if path.suffix == ".py" and path.is_file() else is_whole


def _target(
    word: str,
    name: str,
    python: str | None,
    registry: Registry,
    download: Callable[[str], Path],
    seed: int | None,
    source: bool,
) -> Target:
    path, function = _split(word)
    loaders = list(registry.loaders.values())
    known = {".py", *_PICKLES, *(suffix for loader in loaders for suffix in loader.suffixes)}
    if path.suffix.lower() not in known and is_hub_name(word):
        path = download(word)
    if not path.exists():
        hint = suggestion(path.name, (file.name for file in path.parent.glob("*")))
        raise UsageError(f"The model {path} does not exist. {hint if hint.endswith('?') else 'Check the path.'}")

    if path.suffix == ".py" and path.is_file():
        files.first_bytes(path, arrays.INPUTS.file_bytes)
        modules = imports.needed(path, {function or "model"})
        used = [loader for loader in loaders if modules.intersection(loader.frameworks)]
        needs = sorted({framework for loader in used for framework in modules.intersection(loader.frameworks)})
        function, module = function or "model", ""
    else:
        used = [_loader(path, loaders)]
        needs, module = list(used[0].needs), used[0].module
    model = ModelFile(
        path=str(path.absolute()),
        function=function,
        loader=module,
        loaders=_served(registry),
        needs=needs,
        seed=seed,
        source=source,
    )
    # The models take turns, so each may use every core. Threads that spin while they wait would starve the other's.
    defaults = {**dict.fromkeys(ONE_THREAD, str(machine.cores())), "OMP_WAIT_POLICY": "PASSIVE"}
    threads = {variable: value for variable, value in defaults.items() if variable not in os.environ}
    backend, port = registry.lender(used[0].environment if used else None), path if function else None
    target = Target(name, backend, [word], port=port, python=python, env=threads, named=True, model=model)
    several = any(loader.environment != used[0].environment for loader in used)
    if several and not interpreters.existing(target):
        raise UsageError(
            f"{path} imports {listed(needs)}, and no managed environment has them all. "
            f"Name an interpreter that does with --python {name}=PATH, or keep each model in a file of its own."
        )
    return target


def _loader(path: Path, loaders: Sequence[ModelLoader]) -> ModelLoader:
    if path.is_dir():
        for loader in sorted(loaders, key=lambda loader: any("*" in marker for marker in loader.markers)):
            if any(any(path.glob(marker)) for marker in loader.markers):
                if _HUB_MARKER in loader.markers:
                    ModelFiles(str(path)).weights()
                return loader
        markers = " or ".join(marker for loader in loaders for marker in loader.markers)
        raise UsageError(f"The folder {path} holds no {markers}. Name the model's own file or folder.")
    files.first_bytes(path, 2**50)
    for loader in loaders:
        if path.suffix.lower() in loader.suffixes:
            return loader
    if path.suffix.lower() in _PICKLES:
        raise UsageError(
            f"{path} is a pickle, which is refused because loading it can run any code. Instead, {_OWN_FILE}."
        )
    suffixes = ", ".join(suffix for loader in loaders for suffix in loader.suffixes)
    raise UsageError(f"No plugin loads {path}. Name a file that ends in {suffixes}, or {_OWN_FILE}.")
