"""What a GGUF file says of itself: its settings and its stored tensors, over all of its parts."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_DEFAULT_BASE = 10000.0  # llama.cpp's
_SETTINGS = {
    "width": ["embedding_length"],
    "layers": ["block_count"],
    "heads": ["attention.head_count"],
    "key heads": ["attention.head_count_kv"],
    "epsilon": ["attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"],
    "positions": ["context_length"],
    "experts used": ["expert_used_count"],
    "cap of the scores": ["attn_logit_softcapping"],
    "cap of the logits": ["final_logit_softcapping"],
}


class GgufFile:
    """Any part's name stands for the whole."""

    def __init__(self, path: Path) -> None:
        parts = _parts(path)
        self.first = parts[0]
        self._readers = list(map(_read, parts))
        self._tensors = {tensor.name: tensor for reader in self._readers for tensor in reader.tensors}
        self.formats = {name: tensor.tensor_type.name for name, tensor in self._tensors.items()}
        self.size = sum(int(tensor.n_elements) for tensor in self._tensors.values())
        if (expected := self.value("split.count") or 1) != len(parts):
            raise NotImplementedError(
                f"{path} is one of {expected} parts. Keep them in one folder, under names that end like "
                f"-00001-of-{expected:05}.gguf."
            )
        if self.value("general.type") in ("adapter", "mmproj", "imatrix") or not self._tensors:
            raise NotImplementedError(f"{path} holds no whole language model. Name the model's own GGUF file.")

    def value(self, key: str) -> Any:
        field = self._readers[0].get_field(key)
        return field.contents() if field else None

    def setting(self, key: str) -> tuple[str, Any]:
        """One of its architecture's, after its whole name."""
        name = f"{self.value('general.architecture')}.{key}"
        return name, self.value(name)

    @property
    def settings(self) -> dict[str, tuple[str, Any]]:
        """Under the words that the loaders' contract has for them."""
        stated = ((word, self.setting(key)) for word, keys in _SETTINGS.items() for key in keys)
        found = {word: setting for word, setting in stated if setting[1]}
        name, base = self.setting("rope.freq_base")
        found |= {"rotary base": (name, base or _DEFAULT_BASE), "window": self.setting("attention.sliding_window")}
        if not any(name.startswith("rope_") for name in self._tensors):  # such a tensor holds the scaling
            found["rotary scaling"] = self.setting("rope.scaling.factor")
        if self.setting("rope.scaling.type")[1] == "yarn":
            found["unscaled positions"] = self.setting("rope.scaling.original_context_length")
        name, size = self.setting("attention.key_length")
        if size or ("width" in found and isinstance(found.get("heads", ("", None))[1], int)):
            found["head size"] = name, size or found["width"][1] // found["heads"][1]
        if table := self._tensors.get("token_embd.weight"):
            found["vocabulary"] = "rows of token_embd.weight", int(table.shape[-1])
        return found

    @property
    def is_weighted(self) -> bool:
        """Whether it was quantised with an importance matrix."""
        return any(key.startswith("quantize.imatrix") for key in self._readers[0].fields)

    def stored(self) -> dict[str, Any]:
        """A quantised tensor is its bytes."""
        return {
            name: np.asarray(tensor.data).view(
                ml_dtypes.bfloat16 if self.formats[name] == "BF16" else tensor.data.dtype
            )
            for name, tensor in self._tensors.items()
        }


@functools.cache
def read(path: str) -> GgufFile:
    """Reading a vocabulary takes seconds, and a twin is the same file."""
    return GgufFile(Path(path))


def _parts(path: Path) -> list[Path]:
    if not (named := _PART.fullmatch(path.name)):
        return [path]
    parts = [path.with_name(f"{named[1]}-{number + 1:05}-of-{named[2]}.gguf") for number in range(int(named[2]))]
    if missing := [part for part in parts if not part.is_file()]:
        raise NotImplementedError(
            f"{path} has {len(parts)} parts, and {missing[0].name} is missing. Put it beside them."
        )
    return parts or [path]


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise NotImplementedError(f"{path} is no GGUF file. Download or convert it again.")
    try:
        return gguf.GGUFReader(path)
    except (ValueError, LookupError, OverflowError) as error:
        if "GGMLQuantizationType" in str(error):
            step = "Quantise it to another, or name a newer llama.cpp and gguf with --python."
            raise NotImplementedError(f"{path} has weights in a format that is not known ({error}). {step}") from error
        raise NotImplementedError(f"{path} is truncated or damaged. Download or convert it again.") from error
