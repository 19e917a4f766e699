"""Results of pure computations on a built-in spec, kept in the user's cache under a digest of their code and inputs.

Anyone else's spec is computed afresh in every run, because no digest can cover every module and file that it reads.
"""

import contextlib
import hashlib
import os
import unicodedata
from functools import cache
from importlib.metadata import version
from pathlib import Path

import tensorparity_core
import tensorparity_specs
from tensorparity._subjects.plugins.registry import is_built_in
from tensorparity_core import array_files, catalogue
from tensorparity_core.cache import cache_folder
from tensorparity_specs import Spec

_LIBRARIES = ("numpy", "autograd", "ml-dtypes")  # that the references compute with
_MOST_FILES, _MOST_BYTES = 30_000, 2**31  # about ten seeds of the whole suite
_LARGEST_FILE = 2**24  # bytes; only a user's own arrays come near


def read(spec: Spec, key: str) -> bytes | None:
    if not is_built_in(spec):
        return None
    with contextlib.suppress(OSError):
        with open(_path(spec, key), "rb", buffering=0) as file:
            stored = file.read()
        if stored[:32] == array_files.digest(content := stored[32:]).encode():
            return content
    return None


def write(spec: Spec, key: str, content: bytes) -> None:
    if is_built_in(spec) and len(content) <= _LARGEST_FILE:
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            os.makedirs(_folder(), exist_ok=True)
            array_files.write_atomically(_path(spec, key), array_files.digest(content).encode() + content)


def trim(grown_since: float) -> None:
    """Drops the older half of a cache that has outgrown its limits since that time."""
    with contextlib.suppress(OSError):
        files = list(os.scandir(_folder())) if os.stat(_folder()).st_mtime >= grown_since else []
        if len(files) > _MOST_FILES or sum(file.stat().st_size for file in files) > _MOST_BYTES:
            for file in sorted(files, key=lambda file: file.stat().st_mtime)[: len(files) // 2]:
                os.unlink(file)


def _folder() -> str:
    return f"{cache_folder()}/references"


def _path(spec: Spec, key: str) -> str:
    return f"{_folder()}/{array_files.digest(f'{code_digest()} {spec.name} {key}'.encode())}"


@cache
def code_digest() -> str:
    """Covers the specs, the catalogue, the runner, and the libraries and Unicode tables that they compute with."""
    folders = (
        Path(tensorparity_core.__file__).parent,
        Path(tensorparity_specs.__file__).parent,
        Path(__file__).parents[1],
    )
    files = [catalogue.FILE, *(file for folder in folders for file in sorted(folder.rglob("*.py")))]
    versions = [*map(version, _LIBRARIES), unicodedata.unidata_version]
    return hashlib.sha256(b"\0".join([repr(versions).encode(), *map(Path.read_bytes, files)])).hexdigest()
