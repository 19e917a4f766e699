"""What sentence-transformers puts after a transformer, built from its files: pooling, dense layers and a norm.

The library itself is not used, because it imports the classes that a repository names.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

OUTPUT = "sentence_embedding"
MODES = {  # under the keys that older files have for them, in the order in which they are joined
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
CHOICES = {
    "pooling": {mode.replace("_", " "): (mode,) for mode in MODES.values()},
    "normalises": {"embedding-not-normalised": False},
}


def attach(module: nn.Module, folder: Path) -> None:
    """From now on it also returns the embedding. Raises NotImplementedError for a step that is not known."""
    steps: OrderedDict[str, nn.Module] = OrderedDict()
    for entry in _read(folder / "modules.json")[1:]:
        package, kind = entry["type"].partition(".")[0], entry["type"].rpartition(".")[2]
        if package != "sentence_transformers" or kind not in _STEPS or (kind == "Pooling") == bool(steps):
            raise NotImplementedError(f"its step {entry['type']} is not known")
        name = kind.lower() if kind.lower() not in steps else f"{kind.lower()}{len(steps)}"
        steps[name] = _STEPS[kind](folder / entry["path"])
    if not steps:
        raise NotImplementedError("it has no pooling")
    module.add_module(OUTPUT, nn.ModuleDict(steps).eval())
    module.register_forward_hook(_with_embedding, with_kwargs=True)


def longest(folder: Path) -> int | None:
    """The number of tokens at which it cuts a text."""
    file = folder / "sentence_bert_config.json"
    return _read(file).get("max_seq_length") if file.exists() else None


def _with_embedding(module: nn.Module, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
    if kwargs.get("use_cache"):  # a piece of a sequence has none
        return result
    tokens, mask = result[0], kwargs.get("attention_mask")
    pooling, *others = getattr(module, OUTPUT).values()
    embedding = pooling(tokens, torch.ones_like(tokens[..., 0]) if mask is None else mask)
    for step in others:
        embedding = step(embedding)
    first, *rest = result.items()
    return dict([first, (OUTPUT, embedding), *rest])  # before the pooler's output, which nobody has trained


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{file} is truncated or is not JSON ({error})") from error


class Pooling(nn.Module):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = _read(folder / "config.json")
        modes = config.get("pooling_mode") or [mode for key, mode in MODES.items() if config.get(key)] or "mean"
        self.pooling = (modes,) if isinstance(modes, str) else tuple(modes)
        tokenizer = folder.parent / "tokenizer_config.json"
        self._pads_left = tokenizer.exists() and _read(tokenizer).get("padding_side") == "left"
        if unknown := set(self.pooling).difference(MODES.values()):
            raise NotImplementedError(f"its pooling {unknown.pop()} is not known")

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        if "cls" in self.pooling and not (self._pads_left or torch.compiler.is_compiling() or mask[:, 0].all()):
            # Some versions of the library take position 0 there, and others the first real one.
            raise ValueError("it pools its first token, and its tokenizer never pads on the left")
        is_real = mask != 0
        pooled = [_pooled(mode, tokens, is_real) for mode in self.pooling]
        return torch.cat(pooled, dim=-1) if pooled[1:] else pooled[0]


def _pooled(mode: str, tokens: Tensor, is_real: Tensor) -> Tensor:
    places, first = torch.arange(tokens.shape[1], device=tokens.device), is_real.int().argmax(dim=1)
    if mode in ("cls", "lasttoken"):
        return tokens[torch.arange(len(tokens)), first if mode == "cls" else (places * is_real).argmax(dim=1)]
    if mode == "max":
        return tokens.masked_fill(~is_real[..., None], -torch.inf).amax(dim=1)
    shares = is_real * (places + 1 - first[:, None]) if mode == "weightedmean" else is_real
    wide = torch.promote_types(tokens.dtype, torch.float32)
    total, count = (tokens * shares[..., None].to(wide)).sum(dim=1), shares.sum(dim=1, keepdim=True).clamp(min=1)
    return (total / (count.to(wide).sqrt() if mode == "mean_sqrt_len_tokens" else count)).to(tokens.dtype)


class Dense(nn.Module):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = _read(folder / "config.json")
        named = config.get("activation_function", "torch.nn.Tanh")
        activation = getattr(nn, named.rpartition(".")[2], None) if named.startswith("torch.nn.") else None
        is_plain = not config.get("use_residual") and config.get("module_input_name", OUTPUT) == OUTPUT
        if not (is_plain and isinstance(activation, type) and issubclass(activation, nn.Module)):
            raise NotImplementedError(f"its {folder.name} is no plain dense layer")
        if not (folder / "model.safetensors").exists():
            raise NotImplementedError(f"its {folder.name} has no model.safetensors")
        self.linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
        self.activation_function = activation()
        self.load_state_dict(load_file(folder / "model.safetensors"))

    def forward(self, embedding: Tensor) -> Any:
        return self.activation_function(self.linear(embedding))


class Normalize(nn.Module):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.normalises = True

    def forward(self, embedding: Tensor) -> Any:
        return nn.functional.normalize(embedding, dim=-1) if self.normalises else embedding


_STEPS: dict[str, Any] = {"Pooling": Pooling, "Dense": Dense, "Normalize": Normalize}
