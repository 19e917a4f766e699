"""A model's files, in a folder."""

import json
import os
from pathlib import Path
from typing import Any

from tensorparity._workloads.readers import arrays, files
from tensorparity_core.errors import UsageError

_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
SHARD_INDEX = "model.safetensors.index.json"


class ModelFiles:
    """The files of a model in a folder."""

    def __init__(self, source: str) -> None:
        self.source = source

    def find(self, name: str) -> Path | None:
        path = Path(self.source, name)
        return path if os.path.lexists(path) else None

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def settings(self, name: str) -> dict[str, Any] | None:
        """The object in a JSON file, or None if the model has no such file."""
        path = self.find(name)
        if path is None:
            return None
        try:
            content = json.loads(files.read_text(path))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is truncated or is not JSON ({error}). Save or download it again.") from None
        if not isinstance(content, dict):
            raise UsageError(f"{path} holds no JSON object. Save or download it again.")
        return content

    def weights(self) -> list[Path]:
        """The safetensors files that hold the weights."""
        single = self.find("model.safetensors")
        if single:
            return [single]
        index = self.settings(SHARD_INDEX)
        if index:
            return self._shards(index)
        for name in _PICKLES:
            if self.has(name):
                raise arrays.pickle_refusal(Path(self.source, name))
        others = list(Path(self.source).glob("*.safetensors"))
        if len(others) == 1:
            return others
        raise UsageError(
            f"{self.source} has neither model.safetensors nor {SHARD_INDEX}. "
            "Save it with transformers' save_pretrained."
        )

    def _shards(self, index: dict[str, Any]) -> list[Path]:
        weight_map = index.get("weight_map")
        if not isinstance(weight_map, dict):
            raise UsageError(f"The {SHARD_INDEX} of {self.source} has no weight_map. Save or download it again.")
        shards = []
        for name in sorted({str(name) for name in weight_map.values()}):
            is_in_folder = Path(name).name == name
            path = self.find(name) if is_in_folder else None
            if path is None:
                raise UsageError(f"{SHARD_INDEX} lists {name}, which is not in {self.source}. Copy every shard.")
            shards.append(path)
        return shards
