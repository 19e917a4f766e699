"""Named arrays as safetensors files, stored under a digest of their content.

The format is written and read here, because its library copies each array twice and takes longer than most cases do.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from tensorparity_core.dtypes import numpy_dtype
from tensorparity_core.errors import UsageError

Array = NDArray[Any]
_T = TypeVar("_T")

_FILE_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
# In the order in which the library lays arrays out. Findings files hold digests, so the bytes must stay the same.
_DTYPES = {
    "U64": "uint64", "I64": "int64", "F64": "float64", "C64": "complex64",
    "F32": "float32", "U32": "uint32", "I32": "int32",
    "BF16": "bfloat16", "F16": "float16", "U16": "uint16", "I16": "int16",
    "I8": "int8", "U8": "uint8", "BOOL": "bool",
}  # fmt: skip


class _Entry(msgspec.Struct):
    """Of a file's header: an array, or the notes."""

    dtype: str = ""
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] = ()
    data_offsets: tuple[Annotated[int, msgspec.Meta(ge=0)], int] = (0, 0)
    notes: str = ""


_HEADER = msgspec.json.Decoder(dict[str, _Entry])


def dumps(arrays: Mapping[str, Array], notes: Any = None) -> bytes:
    """Equal arrays and notes give equal bytes. `notes` is anything that JSON holds."""
    header: dict[str, Any] = {"__metadata__": {"notes": json.dumps(notes)}}
    given = {name: np.asarray(array) for name, array in arrays.items()}
    parts: list[Any] = []
    end = 0
    for (_, code, stored), name in sorted((_layout(array.dtype), name) for name, array in given.items()):
        part = np.asarray(given[name], stored, order="C")
        header[name] = {"dtype": code, "shape": part.shape, "data_offsets": (end, end + part.nbytes)}
        parts.append(part.reshape(-1).view(np.uint8))
        end += part.nbytes
    text = msgspec.json.encode(header)
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *parts])


@cache
def _layout(dtype: np.dtype[Any]) -> tuple[int, str, np.dtype[Any]]:
    """A dtype's place in a file, its name there, and the dtype in the file's byte order."""
    for place, (code, name) in enumerate(_DTYPES.items()):
        if name == dtype.name:
            return place, code, dtype.newbyteorder("<") if dtype.byteorder == ">" else dtype
    raise TypeError(f"an array file cannot hold {dtype}")


def loads(content: bytes, bfloat16: bool = True) -> tuple[dict[str, Array], Any]:
    """Raises ValueError for anything that `dumps` did not write. Without `bfloat16`, that comes as float32.

    The arrays are read-only views of the content.
    """
    start, view = 8 + int.from_bytes(content[:8], "little"), memoryview(content)
    try:
        header = _HEADER.decode(view[8:start])
        notes = json.loads(header.pop("__metadata__").notes)
        return {name: _values(view[start:], entry, bfloat16) for name, entry in header.items()}, notes
    except (msgspec.DecodeError, KeyError, RecursionError) as error:
        raise ValueError(f"not a tensorparity array file: {error}") from error


def values(content: bytes) -> dict[str, Array]:
    """The arrays alone, with bfloat16 as float32."""
    return loads(content, bfloat16=False)[0]


def _values(body: memoryview, entry: _Entry, bfloat16: bool) -> Array:
    data = body[slice(*entry.data_offsets)]
    if entry.dtype == "BF16" and not bfloat16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(entry.shape)
    return np.frombuffer(data, numpy_dtype(_DTYPES[entry.dtype])).reshape(entry.shape)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def write_atomically(path: Path | str, content: bytes) -> None:
    partial = os.path.join(os.path.dirname(path), f".{os.urandom(16).hex()}.partial")
    try:
        with open(partial, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise


class ArrayStore:
    """The arrays/ folder of a run. Backends that agree to the bit share a file."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / "arrays"
        self._present: set[str] = set()

    def put(self, content: bytes) -> str:
        name = digest(content)
        if name not in self._present and not os.path.exists(path := self._path(name)):
            if not self._present:
                self.folder.mkdir(exist_ok=True)
            write_atomically(path, content)
        self._present.add(name)
        return name

    def get(self, name: str) -> bytes:
        path = self._path(name)
        if os.path.islink(self.folder) or os.path.islink(path):
            raise UsageError(f"{path} is behind a link, which could lead outside the run folder. Copy the real file.")
        try:
            with open(path, "rb", buffering=0) as file:
                content = file.read()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Copy the whole run folder.") from error
        if digest(content) != name:
            raise UsageError(f"{path} is damaged: its content does not match its name. Copy the run folder again.")
        return content

    def read(self, name: str, parse: Callable[[bytes], _T]) -> _T:
        try:
            return parse(self.get(name))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise UsageError(f"{self._path(name)} holds something else than it should ({error}). Run again.") from error

    def hand_over(self, names: set[str], other: "ArrayStore", keep: set[str]) -> None:
        """Moves those of these files that it has to another store, and copies the ones that it must `keep`."""
        other.folder.mkdir(exist_ok=True)
        here, there = ({*os.listdir(store.folder)} if store.folder.is_dir() else set() for store in (self, other))
        for file in ({f"{name}.safetensors" for name in names} & here) - there:
            transfer = _duplicate if file.partition(".")[0] in keep else os.replace
            transfer(os.path.join(self.folder, file), os.path.join(other.folder, file))

    def keep_only(self, names: set[str]) -> None:
        """Deletes the store's other files, and nothing that it did not write."""
        for file in os.listdir(self.folder) if self.folder.is_dir() else ():
            if file.partition(".")[0] not in names and _FILE_NAME.fullmatch(file):
                os.unlink(os.path.join(self.folder, file))

    def _path(self, name: str) -> str:
        return f"{self.folder}/{name}.safetensors"


def _duplicate(source: str, destination: str) -> None:
    """An array file is never changed in place, so a second name for it is as good as a copy."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)
