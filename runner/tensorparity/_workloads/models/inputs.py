"""The inputs of a comparison: from the flags, else from a file's inputs(), else from the models' signatures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tensorparity._subjects.models.binding import Misfit, bind
from tensorparity._subjects.models.known_names import role
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.process import model
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity._workloads.models import drawing
from tensorparity._workloads.readers import arrays, files, sounds, texts
from tensorparity._workloads.readers.columns import Columns, Text
from tensorparity_core.errors import UsageError
from tensorparity_core.text import count, listed, one_line

DRAWN = "drawn from seed"  # begins the origin of inputs that we made up
_ROWS = 8  # texts or images in one call


@dataclass(kw_only=True)
class InputFlags:
    """What the flags say. `read` checks it before any model is loaded."""

    file: Path | None = None
    sets: Sequence[Mapping[str, Any]] = ()  # arrays by name, from a program
    typed: Sequence[str] = ()
    texts: Path | None = None
    columns: Columns = field(default_factory=Columns)
    encoding: str | None = None
    images: Sequence[Path] = ()
    sounds: Sequence[Path] = ()
    shapes: Sequence[str] = ()

    def read(self, warn: Callable[[str], None]) -> "Read":
        kinds = {
            "--inputs": self.file or self.sets,
            "--shape": self.shapes,
            "--text, --image or --audio": self.needs_encoding,
        }
        if len(used := [flag for flag, given in kinds.items() if given]) > 1:
            raise UsageError(f"{used[0]} and {used[1]} each say what the inputs are. Give one of them.")
        written = [Text(text) for text in self.typed]
        written += texts.read(self.texts, self.columns, self.encoding, warn) if self.texts else []
        for file in (*self.images, *self.sounds):
            files.first_bytes(file, arrays.INPUTS.file_bytes)
        loaded = arrays.read(self.file) if self.file else {}
        if self.file and not loaded:
            raise UsageError(f"{self.file} holds no array. Save the inputs by name: numpy.savez('inputs.npz', x=x)")
        return Read(self, loaded, written, drawing.parse_shapes(self.shapes))

    @property
    def needs_encoding(self) -> bool:
        return bool(self.typed or self.texts or self.images or self.sounds)


@dataclass(frozen=True)
class Read:
    given: InputFlags
    arrays: Arrays
    texts: list[Text]
    shapes: dict[str, list[int]]

    def sets(self, models: Sequence[Loaded], seed: int, warn: Callable[[str], None]) -> tuple[list[Arrays], str]:
        """The sets of inputs, and where they came from. The source is the first of the models."""
        found, origin = self._sets(models, seed, warn)
        runnable = [loaded for loaded in models if not loaded.side.description.recorded]
        if self.arrays and len(runnable) < len(models):  # the file may be the dump, with outputs beside the inputs
            names = {parameter.name for loaded in runnable for parameter in loaded.side.description.inputs}
            found = [{name: array for name, array in self.arrays.items() if name in names} or self.arrays]
        found = [{name: _ordinary(name, array, warn) for name, array in inputs.items()} for inputs in found]
        for inputs in found:
            _check(inputs, runnable, origin)
        return found, origin

    def _sets(self, models: Sequence[Loaded], seed: int, warn: Callable[[str], None]) -> tuple[list[Arrays], str]:
        if self.given.file:
            return [self.arrays], f"from {self.given.file}"
        if self.given.sets:
            return list(map(_copied, self.given.sets)), "from the caller"
        if self.given.needs_encoding:
            kinds = {"text": self.texts, "image": self.given.images, "sound": self.given.sounds}
            parts = [count(len(given), kind) for kind, given in kinds.items() if given]
            return list(self._encoded(models, warn)), f"from {listed(parts)}"
        for loaded in models if not self.shapes else ():
            what = f"inputs() in {loaded.word} failed"
            if own := _ask(loaded, "own_inputs", what, "Fix that and run again.")["sets"]:
                return own, f"from inputs() in {loaded.word}"
        descriptions = [loaded.side.description for loaded in models if not loaded.side.description.recorded]
        highest: dict[str, int] = {}
        if not any(parameter.high for description in descriptions for parameter in description.inputs):
            for loaded in models:
                if any("int" in (parameter.dtype or "") for parameter in loaded.side.description.inputs):
                    highest |= _ask(loaded, "highest_ids", f"Reading {loaded.word} failed", "Add --inputs.")["highest"]
        if not descriptions:
            return [{}], "unknown to this run"
        return [drawing.draw(descriptions, self.shapes, highest, seed)], f"{DRAWN} {seed}"

    def _encoded(self, models: Sequence[Loaded], warn: Callable[[str], None]) -> Iterator[Arrays]:
        encoder = next((loaded for loaded in models if loaded.side.can("encode")), None)
        if encoder is None:
            raise UsageError(
                "--text, --texts, --image and --audio need a Hugging Face model, whose tokenizer or processor they go "
                "through. For these models, save the inputs as arrays and give --inputs FILE."
            )
        rows = [[text.first, text.second] if text.second else [text.first] for text in self.texts]
        images = [str(image.absolute()) for image in self.given.images]
        what = f"{encoder.word} cannot encode these {'sounds' if self.given.sounds else 'texts' if rows else 'images'}"
        step = "Check that it takes that kind of input, or give --inputs FILE."
        rate = _ask(encoder, "sampling_rate", what, step)["rate"] if self.given.sounds else 0
        heard = [sounds.read(file, rate, warn) for file in self.given.sounds]
        given: dict[str, Sequence[Any]] = {"texts": rows, "images": images, "sounds": heard}
        most = max(map(len, given.values()))
        # A dump answers one set of inputs, and a model that takes two kinds scores each of one against the other's.
        together = sum(map(bool, given.values())) > 1 or any(loaded.side.description.recorded for loaded in models)
        batches = {p.shape[0] for loaded in models for p in loaded.side.description.inputs[:1] if p.shape}
        usual = 1 if self.given.sounds else _ROWS  # not every model of speech has a mask for padding
        size = most if together else next((n for n in batches if isinstance(n, int) and n > 0), usual)
        for start in range(0, most, size):
            part = {kind: items[start : start + size] for kind, items in given.items()}
            yield _ask(encoder, "encode", what, step, **part)["inputs"]


def _ask(loaded: Loaded, question: str, what: str, step: str, **details: object) -> dict[str, Any]:
    try:
        return model.ask(loaded.process(), question, **details)
    except (Failed, Died) as error:
        raise UsageError(f"{what}: {one_line(str(error)).rstrip('.')}. {step}") from error


def _copied(given: Mapping[str, Any]) -> Arrays:
    step = "Give a dict of NumPy arrays by name, or a list of such dicts."
    try:
        copies = {name: np.array(value) for name, value in given.items()}
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(f"The inputs cannot be read: {one_line(str(error)).rstrip('.')}. {step}") from error
    if not copies or any(not isinstance(name, str) or array.dtype.kind in "OSc" for name, array in copies.items()):
        raise UsageError(f"The inputs are no arrays of real numbers. {step}")
    return copies


def _ordinary(name: str, array: np.ndarray, warn: Callable[[str], None]) -> np.ndarray:
    """Floating inputs are float32, which is what the source runs in."""
    if array.dtype.kind == "U":
        raise UsageError(f"The input {name} holds text, and must hold numbers. For a Hugging Face model, use --text.")
    if array.dtype == np.float64:
        warn(f"The input {name} is float64, and was rounded to float32.")
    return arrays.converted(name, array, "float32") if "float" in array.dtype.name else array


def _check(inputs: Arrays, models: Sequence[Loaded], origin: str) -> None:
    """The names must be those of one of the models. The others may take them in order."""
    problems = []
    for loaded in models:
        try:
            bind(loaded.side.description, inputs, strict=True)
            break
        except Misfit as misfit:
            problems.append(f"{loaded.word} {misfit}")
    else:
        if problems:
            raise UsageError(f"The inputs {origin} do not fit: {problems[0]}{_step(problems[0])}")
    for loaded in models:
        try:
            dropped = loaded.side.binding(inputs).dropped
        except Misfit as misfit:
            raise UsageError(f"The inputs {origin} do not fit: {loaded.word} {misfit}{_step(str(misfit))}") from None
        for name in (name for name in dropped if role(name) == "cache" and inputs[name].size and inputs[name].ndim > 2):
            raise UsageError(
                f"The inputs {origin} hold a filled cache, {name}, which {loaded.word} does not take. Give the whole "
                "sequence and no cache. A target with a cache then gets that sequence in pieces."
            )


def _step(problem: str) -> str:
    return "" if "no input named" in problem else " Give inputs that every model takes, with --inputs or --shape."
