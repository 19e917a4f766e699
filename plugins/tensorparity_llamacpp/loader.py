"""The model loader for GGUF files. llama.cpp runs them on the CPU."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import metadata
from typing import Any, Callable

import numpy as np

from . import files, formats, graph, tokenizer, widening
from .runtime import Runtime, Tokens

_MOST_ROWS = 256  # sequences in one of llama.cpp's contexts


def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("llama-cpp-python", "gguf")}


def load(path: str, device: str) -> Gguf:
    return Gguf(files.read(path))


class Gguf:
    """Each row of a batch is a sequence of its own. llama.cpp has no padding, so it gets only the real tokens."""

    takes_others = False
    skips_padding = True
    composes = False
    device = "cpu"

    def __init__(self, file: files.GgufFile) -> None:
        self._file = file
        self.settings = file.settings
        self._is_wide = False
        self._weights = file.stored()
        self._recorder: Any = None
        self._kept: Sequence[int] | None = None

    @property
    def inputs(self) -> list[dict[str, Any]]:
        both = {
            "dtype": "int64",
            "shape": [range(1, _MOST_ROWS + 1), None],
            "example": {"dtype": "int64", "shape": [2, 16]},
        }
        high = self.settings.get("vocabulary", ("", None))[1]
        return [{"name": "input_ids", "high": high, **both}, {"name": "attention_mask", "required": False, **both}]

    @property
    def dtype(self) -> str:
        """Its cache is in float16 whatever its weights are. No dtype describes a quantised file."""
        used = set(self._file.formats.values())
        if self._is_wide or not used <= set(formats.PLAIN):
            return "float32"
        return "bfloat16" if "BF16" in used else "float16"

    @property
    def notes(self) -> list[str]:
        used = Counter((self._file.formats[name]) for name, array in self._weights.items() if len(array.shape) > 1)
        kinds = ", ".join(f"{number} in {own}" for own, number in used.most_common())
        return [f"has these matrices: {kinds}. Its cache is in float16."]

    @property
    def limits(self) -> list[int]:
        found = map(self._file.setting, ("attention.sliding_window", "rope.scaling.original_context_length"))
        return [limit for _, limit in found if isinstance(limit, int) and limit]

    @property
    def defers(self) -> bool:
        return self._is_wide and widening.is_large(self._file.size)

    def prepare(self) -> None:
        _ = self._runtime

    def __call__(self, inputs: dict[str, Any]) -> Any:
        return self.start_sequence()(inputs)

    def start_sequence(self) -> Callable[[dict[str, Any]], Any]:
        self._runtime.forget()
        masks = []

        def step(piece: dict[str, Any]) -> Any:
            ids = piece["input_ids"]
            masks.append(piece.get("attention_mask", np.ones(ids.shape)) != 0)
            so_far = np.concatenate(masks, axis=1)
            if (np.diff(so_far, axis=1, prepend=False).sum(axis=1) > 2).any():
                raise NotImplementedError("llama.cpp cannot hide tokens in the middle of a row")
            return {"logits": self._logits(ids, masks[-1], so_far.shape[1] - ids.shape[1])}

        return step

    def weights(self) -> dict[str, Any]:
        if self._is_wide:
            self.prepare()
        return self._weights

    def as_source(self) -> None:
        self._widen()

    def convert(self, dtype: str) -> None:
        if dtype == "float32" != self.dtype:
            self._widen()
        elif dtype != self.dtype:
            raise NotImplementedError(f"llama.cpp computes as the file's weights are stored, not in {dtype}")

    def unround(self, cap: float | None) -> Mapping[str, Any]:
        formats.check_known(self._file.formats)
        self._widen()
        return formats.Groupings(self.weights(), self._file.formats, weighted=self._file.is_weighted)

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        self._recorder = recorder
        try:
            yield
        finally:
            self._recorder = None

    @contextlib.contextmanager
    def only_at(self, positions: Sequence[int]) -> Iterator[None]:
        self._kept = positions
        try:
            yield
        finally:
            self._kept = None

    def token_ids(self, text: str) -> list[int]:
        return tokenizer.token_ids(self._vocabulary, text)

    def special_ids(self) -> dict[str, list[int]]:
        turn = [self._file.value(f"tokenizer.ggml.{name}_token_id") for name in ("eot", "eom")]
        return {**tokenizer.special_ids(self._vocabulary), "turn": [number for number in turn if number is not None]}

    def tokens(self, ids: list[int]) -> list[str]:
        return [tokenizer.piece(self._vocabulary, number) for number in ids]

    def chat(self, messages: Sequence[Mapping[str, str]], tools: Any) -> str | None:
        return tokenizer.chat(self._vocabulary, self._file.value("tokenizer.chat_template"), messages, tools)

    @property
    def _vocabulary(self) -> Any:
        if self._file.value("tokenizer.ggml.model") in ("none", "no_vocab"):
            raise NotImplementedError("it has no tokenizer")
        return self._runtime.vocabulary

    def _widen(self) -> None:
        if not self._is_wide:
            self._is_wide = True
            vars(self).pop("_runtime", None)

    @cached_property
    def _runtime(self) -> Runtime:
        path = self._file.first
        try:
            runtime = Runtime(path, self._is_wide)
        except ValueError as error:
            step = "If it is newer than this llama.cpp, name a newer one with --python. Or else convert it again."
            raise NotImplementedError(f"llama.cpp cannot load {path}: {error}. {step}") from None
        if self._is_wide:
            runtime.survey(survey := widening.Survey(self._file.formats, self.defers))
            self._weights = survey.weights
            runtime.always += [widening.Widener(survey.weights)] if self.defers else []
            runtime.always += [graph.UnroundedGelu()] if survey.operations & graph.UnroundedGelu.OPERATIONS else []
        return runtime

    def _logits(self, ids: Any, is_real: Any, start: int) -> Any:
        """They are zeros at the padding."""
        kept = np.arange(ids.shape[1]) if self._kept is None else np.array(self._kept, int)
        logits = np.zeros((len(ids), len(kept), self._runtime.size), np.float32)
        rows, places = np.nonzero(is_real)
        if rows.size:
            tokens = Tokens(ids[is_real], start + places, rows, np.isin(places, kept))
            reporter = self._recorder and graph.Reporter(self._recorder, ids, self._weights)
            logits[is_real[:, kept]] = self._runtime.decode(tokens, reporter)
        return logits
