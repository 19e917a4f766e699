"""Finds the file or folder that a word names, here or on the Hub, and the loader for it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from safetensors import SafetensorError, safe_open

from tensorparity._subjects.plugins.declarations import ModelLoader
from tensorparity._workloads.readers import files, hub
from tensorparity._workloads.readers.hub import HubFiles
from tensorparity._workloads.readers.model_files import ModelFiles
from tensorparity_core.errors import UsageError, suggestion

_CONFIG = "config.json"
_PICKLES = (".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle", ".pdparams")
_OWN_FILE = "write a .py file whose model() builds the model and loads its weights"
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.")
_MOST_LISTED = 40


@dataclass(frozen=True)
class Finder:
    """Its methods raise UsageError."""

    loaders: Sequence[ModelLoader]
    on_the_hub: Callable[[str], HubFiles]
    with_preprocessing: bool  # a tokenizer or a processor is needed too

    def path(self, word: str, path: Path) -> Path:
        """`path` is what the word means here."""
        suffix, why = path.suffix.lower(), ""
        is_file = suffix in (".py", *_PICKLES) or self._by_suffix(word) is not None
        if not is_file and hub.is_hub_name(word):
            return self._repository(self.on_the_hub(word))
        if place := hub.within_a_repository(word):
            if not is_file or self._is_data(word):
                return self._in_repository(self.on_the_hub(place[0]), place[1])
            why = f" No {suffix} file is fetched from the Hugging Face Hub, since loading one may run code."
        if not path.exists():
            hint = suggestion(path.name, (file.name for file in path.parent.glob("*")))
            raise UsageError(
                f"The model {path} does not exist. {hint if hint.endswith('?') else 'Check the path.'}{why}"
            )
        return self._in_folder(path) if path.is_dir() else path

    def loader(self, path: Path) -> ModelLoader:
        if path.is_dir():
            if loader := self._of_folder(path):
                return loader
            markers = " or ".join(marker for loader in self.loaders for marker in loader.markers)
            raise UsageError(f"The folder {path} holds no {markers}. Name the model's own file or folder.")
        files.first_bytes(path, 2**50)
        if loader := self._by_suffix(path.name):
            return loader
        if graphs := self._owners(path):
            raise UsageError(f"{path} holds only the weights of {graphs[0]}. Name that file.")
        if path.suffix.lower() in _PICKLES:
            raise UsageError(
                f"{path} is a pickle, which is refused because loading it can run any code. Instead, {_OWN_FILE}."
            )
        suffixes = ", ".join(suffix for loader in self.loaders for suffix in loader.suffixes)
        raise UsageError(f"No plugin loads {path}. Name a file that ends in {suffixes}, or {_OWN_FILE}.")

    def _owners(self, path: Path) -> list[Path]:
        """The models of the same stem that this file belongs to."""
        beside = [(path.with_suffix(suffix), loader) for loader in self.loaders for suffix in loader.suffixes]
        return [
            own
            for own, loader in beside
            if own.is_file() and own.stat().st_size and path.name in companions(own, loader)
        ]

    def _by_suffix(self, name: str) -> ModelLoader | None:
        return next((loader for loader in self.loaders if Path(name).suffix.lower() in loader.suffixes), None)

    def _is_data(self, name: str) -> bool:
        return (loader := self._by_suffix(name)) is not None and not loader.holds_code

    def _of_folder(self, folder: Path) -> ModelLoader | None:
        marked = [loader for loader in self.loaders if any(any(folder.glob(marker)) for marker in loader.markers)]
        marked.sort(key=lambda loader: any("*" in marker for marker in loader.markers))
        recognising = [loader for loader in self.loaders if loader.recognises and loader.recognises(folder)]
        return next(iter([*recognising, *marked]), None)

    def _in_folder(self, folder: Path) -> Path:
        """The folder, unless it is no model itself and only holds one, as that of an export does."""
        weights = []
        try:
            if _CONFIG in (loader := self.loader(folder)).markers or (
                loader.recognises and (folder / _CONFIG).exists()
            ):
                weights = ModelFiles(str(folder)).weights()
        except UsageError:
            held = (file.relative_to(folder).as_posix() for pattern in ("*", "*/*") for file in folder.glob(pattern))
            if name := self._instead(str(folder), list(held)):
                return folder / name
            raise
        for file in weights:
            _check_whole(file)
        return folder

    def _repository(self, repository: HubFiles) -> Path:
        try:
            folder = repository.folder(self.with_preprocessing)
        except UsageError:
            if name := self._instead(repository.source, repository.listing()):
                return self._in_repository(repository, name)
            raise
        for name in companions(folder, self.loader(folder)):
            repository.find(name)
        return folder

    def _in_repository(self, repository: HubFiles, name: str) -> Path:
        """`name` is that of a file, or of a folder that holds one model."""
        source = repository.source
        if not self._is_data(name):
            inside = [own for own in repository.listing() if own.startswith(f"{name}/")]
            if only := self._only_model(source, inside):
                return self._in_repository(repository, only)
            repository.find(_CONFIG)  # which raises with the reason, if the Hub cannot be asked
        elif path := repository.find(name):
            for companion in companions(path, self.loader(path)):
                repository.find(str(PurePosixPath(name).parent / companion))
            return path
        others = self._models(repository.listing())
        step = f"Name one of these:{_lines(source, others)}" if others else "Check the name."
        raise UsageError(f"{source}/{name} is no file here, and no model on the Hugging Face Hub. {step}")

    def _models(self, names: Iterable[str]) -> list[str]:
        return sorted(name for name in names if self._is_data(name) and not _LATER_PART.search(name))

    def _instead(self, place: str, names: Sequence[str]) -> str | None:
        """An export must not stand in for weights that could not be had, or it might be compared with itself."""
        has_weights = any(name.endswith(".safetensors") or name.startswith("pytorch_model") for name in names)
        return None if has_weights else self._only_model(place, names)

    def _only_model(self, place: str, names: Iterable[str]) -> str | None:
        if (found := self._models(names))[1:]:
            raise UsageError(f"{place} holds several models. Name one of them:{_lines(place, found)}")
        return next(iter(found), None)


def companions(path: Path, loader: ModelLoader) -> Iterator[str]:
    """A file is foreign input, so a name that leads out of its folder is left for the loader to refuse."""
    for name in loader.companions(path) if loader.companions else ():
        if not (PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts):
            yield name


def _check_whole(weights: Path) -> None:
    files.first_bytes(weights, 2**50)
    try:
        with safe_open(weights, "numpy"):
            pass
    except SafetensorError as error:
        raise UsageError(f"{weights} is truncated or damaged ({error}). Save or download it again.") from error


def _lines(place: str, names: Sequence[str]) -> str:
    more = [f"and {len(names) - _MOST_LISTED:,} more"] if names[_MOST_LISTED:] else []
    return "".join(f"\n  {line}" for line in [*(f"{place}/{name}" for name in names[:_MOST_LISTED]), *more])
