"""A model's files, in a folder or on the Hugging Face Hub."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorparity._workloads.readers import arrays, files
from tensorparity_core.errors import UsageError

_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
_SHARD_INDEX = "model.safetensors.index.json"
_PREPROCESSING = (
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt",
    "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model", "tokenizer.model",
    "preprocessor_config.json", "processor_config.json", "chat_template.jinja", "generation_config.json",
)  # fmt: skip
_RARE_VOCABULARIES = (  # not sought for a model of images, or beside a tokenizer.json
    "spm.model", "source.spm", "target.spm", "target_vocab.json", "bpe.codes", "sentencepiece.model", "spm_char.model",
    "vocab-src.json", "vocab-tgt.json", "dict.txt", "prophetnet.tokenizer",
)  # fmt: skip
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_FILE_SUFFIXES = (".pb", ".bin", ".pt", ".pth", ".safetensors", ".json", ".npz")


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
        index = self.settings(_SHARD_INDEX)
        if index:
            return self._shards(index)
        for name in _PICKLES:
            if self.has(name):
                raise arrays.pickle_refusal(Path(self.source, name))
        others = list(Path(self.source).glob("*.safetensors"))
        if len(others) == 1:
            return others
        raise UsageError(
            f"{self.source} has neither model.safetensors nor {_SHARD_INDEX}. "
            "Save it with transformers' save_pretrained."
        )

    def _shards(self, index: dict[str, Any]) -> list[Path]:
        weight_map = index.get("weight_map")
        if not isinstance(weight_map, dict):
            raise UsageError(f"The {_SHARD_INDEX} of {self.source} has no weight_map. Save or download it again.")
        shards = []
        for name in sorted({str(name) for name in weight_map.values()}):
            is_in_folder = Path(name).name == name
            path = self.find(name) if is_in_folder else None
            if path is None:
                raise UsageError(f"{_SHARD_INDEX} lists {name}, which is not in {self.source}. Copy every shard.")
            shards.append(path)
        return shards


class HubFiles(ModelFiles):
    """The files of a model on the Hub. Each goes into the Hub's cache when asked for, so no pickle is ever fetched."""

    def __init__(self, source: str, download: bool, announce: Callable[[str], None]) -> None:
        super().__init__(source)
        self._download = download
        self._announce = announce

    def find(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            # config.json comes first and settles the revision. Offline, asking for an absent file takes 25 seconds.
            cached = None if name == "config.json" else try_to_load_from_cache(self.source, name)
            if isinstance(cached, str):
                return Path(cached)
            if cached is not None:  # the cache knows that the model has no such file
                return None
            if self._download and name.endswith(".safetensors"):
                self._announce(f"Downloading {name} of {self.source} into the Hugging Face cache")
            return Path(hf_hub_download(self.source, name, local_files_only=not self._download))
        except errors.LocalEntryNotFoundError as error:
            if name != "config.json" and not name.endswith(".safetensors"):
                status = getattr(getattr(error.__cause__, "response", None), "status_code", 0)
                if status == 429 or status >= 500:
                    raise UsageError(
                        f"The Hugging Face Hub answered {status} for the {name} of {self.source}. "
                        "Try again later, or name a folder that holds the model."
                    ) from error
                return None  # it may not exist at all
            if name == "model.safetensors" and self.find(_SHARD_INDEX):
                return None
            why = "--no-install forbids downloads"
            if self._download:
                why = "the network does not reach the Hub, or it refuses"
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

    def folder(self, with_preprocessing: bool) -> Path:
        """The folder in the cache, once it holds what transformers reads: never a pickle, and never code."""
        config = self.find("config.json")
        if config is None:
            raise UsageError(f"{self.source} on the Hugging Face Hub has no config.json. Name a transformers model.")
        self.weights()
        if with_preprocessing:
            found = {name for name in _PREPROCESSING if self.find(name)}
            is_enough = "tokenizer.json" in found or found == {"preprocessor_config.json"}
            for name in () if is_enough else _RARE_VOCABULARIES:
                self.find(name)
        return config.parent

    def has(self, name: str) -> bool:
        from huggingface_hub import file_exists

        try:
            return self._download and file_exists(self.source, name)
        except Exception:  # the answer only chooses between two error messages
            return False


def is_hub_name(source: str) -> bool:
    if source.endswith(_FILE_SUFFIXES) or os.path.lexists(source):
        return False
    return _HUB_NAME.fullmatch(source) is not None
