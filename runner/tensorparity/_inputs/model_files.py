"""A model's files, in a folder or on the Hugging Face Hub."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorparity._inputs import arrays, files
from tensorparity_reports._errors import UsageError

_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")


class ModelFiles:
    """Of a folder."""

    def __init__(self, source: str) -> None:
        self.source = source

    def find(self, name: str) -> Path | None:
        return path if os.path.lexists(path := Path(self.source, name)) else None

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def settings(self, name: str) -> dict[str, Any] | None:
        if (path := self.find(name)) is None:
            return None
        try:
            content = json.loads(files.read_text(path))
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is truncated or is not JSON ({error}). Save or download it again.") from None
        if not isinstance(content, dict):
            raise UsageError(f"{path} holds no JSON object. Save or download it again.")
        return content

    def weights(self) -> list[Path]:
        if single := self.find("model.safetensors"):
            return [single]
        if index := self.settings("model.safetensors.index.json"):
            mapping = index.get("weight_map")
            return [
                self._shard(name)
                for name in sorted(set(map(str, mapping.values() if isinstance(mapping, dict) else ())))
            ]
        if pickle := next(filter(self.has, _PICKLES), None):
            raise arrays.pickle_refusal(Path(self.source, pickle))
        if len(others := list(Path(self.source).glob("*.safetensors"))) == 1:
            return others
        raise UsageError(
            f"{self.source} has neither model.safetensors nor model.safetensors.index.json. "
            "Save it with transformers' save_pretrained."
        )

    def _shard(self, name: str) -> Path:
        if Path(name).name != name or not (path := self.find(name)):
            raise UsageError(
                f"model.safetensors.index.json lists {name}, which is not in {self.source}. Copy every shard."
            )
        return path


class HubFiles(ModelFiles):
    """Downloaded one by one into the Hub's own cache, so that no pickle is ever fetched."""

    def __init__(self, source: str, download: bool, announce: Callable[[str], None]) -> None:
        super().__init__(source)
        self._download = download
        self._announce = announce

    def find(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            # config.json comes first and settles the revision. Offline, asking for an absent file takes 25 seconds.
            if name != "config.json" and (cached := try_to_load_from_cache(self.source, name)) is not None:
                return Path(cached) if isinstance(cached, str) else None
            if self._download and name.endswith(".safetensors"):
                self._announce(f"Downloading {name} of {self.source} into the Hugging Face cache")
            return Path(hf_hub_download(self.source, name, local_files_only=not self._download))
        except errors.LocalEntryNotFoundError as error:
            if name != "config.json" and not name.endswith(".safetensors"):  # it may not exist at all
                return None
            if name == "model.safetensors" and self.find("model.safetensors.index.json"):
                return None
            why = (
                "the network does not reach the Hub, or it refuses"
                if self._download
                else "--no-install forbids downloads"
            )
            raise UsageError(
                f"{self.source} is no file or folder here, its {name} is not in the Hugging Face cache, and {why}. "
                "Check the name and the connection, or name a folder that holds the model."
            ) from error
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # each version of the library has its own HTTP client, and lets its errors through
            raise UsageError(
                f"{self.source} is no file or folder here, and its {name} cannot be fetched from the Hugging Face Hub: "
                f"{str(error).strip().splitlines()[0]} Check the name; a private model needs HF_TOKEN."
            ) from error

    def has(self, name: str) -> bool:
        from huggingface_hub import file_exists

        try:
            return self._download and file_exists(self.source, name)
        except Exception:  # it only improves a message
            return False


def is_hub_name(source: str) -> bool:
    like_a_file = source.endswith((".pb", ".bin", ".pt", ".pth", ".safetensors", ".json", ".npz"))
    return bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", source)) and not like_a_file and not os.path.lexists(source)
