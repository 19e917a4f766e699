"""The model loader for mlx-lm's folders and models, with their tokenizers and caches. It runs no code of a folder's."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Callable

import jinja2
import mlx.core as mx
import mlx_lm
import numpy as np
from mlx import nn
from mlx_lm.models.cache import make_prompt_cache

from .loader import MlxModule

_SETTINGS = {
    "vocab_size": "vocabulary",
    "hidden_size": "width",
    "num_hidden_layers": "layers",
    "num_attention_heads": "heads",
    "num_key_value_heads": "key heads",
    "num_experts_per_tok": "experts used",
    "rope_theta": "rotary base",
    **dict.fromkeys(["rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon"], "epsilon"),
}
_OWN_FILE = "Load it in a file of your own, whose model() returns it."


def versions() -> dict[str, str]:
    return {"mlx-lm": mlx_lm.__version__}


def wrap(value: Any, device: str | None) -> LanguageModel | None:
    is_its_own = isinstance(value, nn.Module) and type(value).__module__.startswith("mlx_lm.models.")
    return LanguageModel(value) if is_its_own and hasattr(value, "layers") else None


def load(path: str, device: str) -> Folder:
    config = json.loads(Path(path, "config.json").read_bytes())
    if config.get("model_file"):
        raise NotImplementedError(
            f"{path} has code of its own, {config['model_file']}, which is never run. {_OWN_FILE}"
        )
    try:
        module, config = mlx_lm.utils.load_model(Path(path))
    except (KeyError, ValueError) as error:
        why = " ".join(str(error).split())[:300].rstrip(".")
        raise NotImplementedError(
            f"mlx-lm cannot load {path}: {why}. Convert it again. Or else: {_OWN_FILE}"
        ) from error
    return Folder(module, Path(path), config)


class LanguageModel(MlxModule):
    """It has no mask. A row's padding is moved to its end, which no earlier token sees."""

    takes_others = False
    skips_padding = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        del self.function
        self._stated = vars(module.args) if hasattr(module, "args") else {}

    @property
    def inputs(self) -> list[dict[str, Any]]:
        both = {"dtype": "int64", "shape": [None, None], "example": {"dtype": "int64", "shape": [2, 16]}}
        ids = {"name": "input_ids", "high": self._stated.get("vocab_size"), **both}
        return [ids, {"name": "attention_mask", "required": False, **both}]

    @property
    def settings(self) -> dict[str, tuple[str, Any]]:
        return {word: (name, self._stated[name]) for name, word in _SETTINGS.items() if self._stated.get(name)}

    @property
    def limits(self) -> list[int]:
        return [window] if isinstance(window := self._stated.get("sliding_window"), int) else []

    def __call__(self, inputs: dict[str, Any]) -> Any:
        ids = inputs["input_ids"]
        order = np.argsort(inputs.get("attention_mask", np.ones(ids.shape)) == 0, axis=1, kind="stable")
        logits = self._running(mx.array(np.take_along_axis(ids, order, axis=1)))
        if (np.diff(order) != 1).any():
            logits = mx.take_along_axis(logits, mx.array(np.argsort(order)[..., None]), axis=1)
        return {"logits": logits}

    def start_sequence(self) -> Callable[[dict[str, Any]], Any]:
        cache = make_prompt_cache(self.module)

        def step(piece: dict[str, Any]) -> Any:
            if not np.all(piece.get("attention_mask", 1)):
                raise NotImplementedError("mlx-lm's cache has no padding")
            return {"logits": self.module(mx.array(piece["input_ids"]), cache=cache)}

        return step


class Folder(LanguageModel):
    def __init__(self, module: Any, path: Path, config: dict[str, Any]) -> None:
        super().__init__(module)
        self._path, self._config = path, config

    def prepare(self) -> None:
        """It was converted from the source, and is loaded already."""

    def encode(self, texts: list[list[str]], images: list[str]) -> dict[str, Any]:
        if images:
            raise NotImplementedError("it takes only text")
        rows = [self.token_ids("".join(text)) for text in texts]
        ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
        for number, row in enumerate(rows):
            ids[number, : len(row)], mask[number, : len(row)] = row, 1
        return {"input_ids": ids, "attention_mask": mask}

    def tokens(self, ids: list[int]) -> list[str]:
        return [self._tokenizer.decode([number]) for number in ids]

    def token_ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text))

    def special_ids(self) -> dict[str, list[int]]:
        ends = {"bos": [self._tokenizer.bos_token_id], "eos": self._tokenizer.eos_token_ids}
        return {name: sorted(set(ids) - {None}) for name, ids in ends.items()}

    def chat(self, messages: list[dict[str, str]], tools: Any) -> str | None:
        """The template alone, without the defaults that mlx-lm passes to it. It is rendered in Jinja's sandbox."""
        try:
            render = self._tokenizer._tokenizer.apply_chat_template
            return str(render(messages, tools, tokenize=False, add_generation_prompt=True))
        except (ValueError, jinja2.TemplateError):
            return None

    @cached_property
    def _tokenizer(self) -> Any:
        if not (self._path / "tokenizer_config.json").exists():
            raise NotImplementedError("it has no tokenizer")
        return mlx_lm.utils.load_tokenizer(self._path, {"trust_remote_code": False}, self._config.get("eos_token_id"))
