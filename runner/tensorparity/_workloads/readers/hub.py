"""A model's files on the Hugging Face Hub."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorparity._subjects.environments import machine
from tensorparity._workloads.readers.model_files import SHARD_INDEX, ModelFiles
from tensorparity_core.errors import UsageError
from tensorparity_core.text import gigabytes, one_line

_PREPROCESSING = (
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt",
    "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model", "tokenizer.model",
    "preprocessor_config.json", "processor_config.json", "chat_template.jinja", "generation_config.json",
)  # fmt: skip
_RARE_VOCABULARIES = (  # not sought for a model of images, or beside a tokenizer.json
    "spm.model", "source.spm", "target.spm", "target_vocab.json", "bpe.codes", "sentencepiece.model", "spm_char.model",
    "vocab-src.json", "vocab-tgt.json", "dict.txt", "prophetnet.tokenizer",
)  # fmt: skip
_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_WITH_A_PATH = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/([^/].*?)/?")
_FILE_SUFFIXES = (".pb", ".bin", ".pt", ".pth", ".safetensors", ".json", ".npz")
_SMALL = (".json", ".txt", ".jinja", ".model", ".spm", ".codes", ".tokenizer")
_A_FOLDER = "or name a folder that holds the model"


class HubFiles(ModelFiles):
    """Each file goes into the Hub's cache when asked for, so no pickle is ever fetched."""

    def __init__(self, source: str, download: bool, announce: Callable[[str], None]) -> None:
        super().__init__(source)
        self._download = download
        self._announce = announce
        self._is_settled = False  # the first file that is found settles the revision

    def find(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(self.source, name)
            if self._is_settled and cached is not None:  # offline, asking for an absent file takes 25 seconds
                return Path(cached) if isinstance(cached, str) else None
            if self._download and not (isinstance(cached, str) or name.endswith(_SMALL)) and self.has(name):
                self._refuse_past_memory(name, self._size(name))
                self._announce(f"Downloading {name} of {self.source} into the Hugging Face cache")
            path = Path(hf_hub_download(self.source, name, local_files_only=not self._download))
        except errors.LocalEntryNotFoundError as error:  # the Hub gave no file, and the cache has none
            status = _status(error.__cause__)
            may_be_absent = self._is_settled and name.endswith(_SMALL) and status != 429 and status < 500
            if status == 404 or may_be_absent or (name == "model.safetensors" and self.find(SHARD_INDEX)):
                return None
            raise self._refusal(name, error.__cause__ or error) from error
        except errors.EntryNotFoundError:
            return None
        except UsageError:
            raise
        except Exception as error:  # each version of the library has its own HTTP client, and lets its errors through
            raise self._refusal(name, error) from error
        self._is_settled = True
        return path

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
        except Exception:  # the answer only chooses between messages
            return False

    def listing(self) -> list[str]:
        """The paths of all of its files, or none where the Hub does not tell."""
        from huggingface_hub import list_repo_files

        try:
            return list_repo_files(self.source) if self._download else []
        except Exception:  # it is asked only after a file was not found, and that has its own message
            return []

    def _shards(self, index: dict[str, Any]) -> list[Path]:
        with contextlib.suppress(LookupError, TypeError):
            self._refuse_past_memory("weights", index["metadata"]["total_size"])
        return super()._shards(index)

    def _size(self, name: str) -> int:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        return get_hf_file_metadata(hf_hub_url(self.source, name)).size or 0

    def _refuse_past_memory(self, what: str, size: float) -> None:
        if size > (memory := machine.memory()):
            raise UsageError(
                f"The {what} of {self.source} would need {gigabytes(size)} of memory, and this machine has "
                f"{gigabytes(memory)}, so nothing large was downloaded. Use a larger machine or a smaller model."
            )

    def _refusal(self, name: str, error: BaseException) -> UsageError:
        from huggingface_hub import errors

        status, start = _status(error), f"{self.source} is no file or folder here, and"
        said = one_line(getattr(error, "server_message", None) or "", 300).rstrip(".")
        reason = f" ({said})" if said else ""
        if isinstance(error, errors.GatedRepoError):
            return UsageError(
                f"{self.source} is gated on the Hugging Face Hub{reason}. Ask for access on its page, and then log in "
                "with `hf auth login` or set HF_TOKEN."
            )
        if status in (401, 403, 404):
            return UsageError(
                f"{start} the Hugging Face Hub has no such model, or refuses it{reason}. "
                "Check the name; a private model needs HF_TOKEN."
            )
        if status:
            return UsageError(
                f"The Hugging Face Hub answered {status} for the {name} of {self.source}. Try again later, {_A_FOLDER}."
            )
        if isinstance(error, ValueError | OSError) and not isinstance(
            error, errors.EntryNotFoundError | ConnectionError
        ):
            return UsageError(
                f"{start} its {name} cannot be fetched: {one_line(str(error), 300)} Put that right, {_A_FOLDER}."
            )
        why = "the network does not reach the Hub" if self._download else "--no-install forbids downloads"
        return UsageError(
            f"{self.source} is no file or folder here, its {name} is not in the Hugging Face cache, and {why}. "
            f"Check the name and the connection, {_A_FOLDER}."
        )


def _status(error: BaseException | None) -> int:
    """Of the Hub's answer, or 0 without one."""
    return getattr(getattr(error, "response", None), "status_code", 0)


def is_hub_name(source: str) -> bool:
    if source.endswith(_FILE_SUFFIXES) or os.path.lexists(source):
        return False
    return _NAME.fullmatch(source) is not None


def within_a_repository(word: str) -> tuple[str, str] | None:
    """The repository and the path in it, for OWNER/NAME/PATH. With a folder OWNER here, it is a local path."""
    found = _WITH_A_PATH.fullmatch(word)
    if found is None or os.path.lexists(word.partition("/")[0]) or ".." in Path(word).parts:
        return None
    return found[1], found[2]
