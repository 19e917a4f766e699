"""Named arrays as safetensors files, stored under a digest of their content."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tensorparity_core.dtypes import numpy_dtype
from tensorparity_core.errors import UsageError

Array = NDArray[Any]
_T = TypeVar("_T")

_FILE_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
_DTYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def dumps(arrays: Mapping[str, Array], notes: Any = None) -> bytes:
    """Equal arrays and notes give equal bytes. `notes` is anything that JSON holds."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous, {"notes": json.dumps(notes)})


def loads(content: bytes, bfloat16: bool = True) -> tuple[dict[str, Array], Any]:
    """Raises ValueError for anything that `dumps` did not write. Without `bfloat16`, that comes as float32."""
    try:
        arrays = {
            name: _values(entry["data"], entry["dtype"], bfloat16).reshape(entry["shape"])
            for name, entry in safetensors.deserialize(content)  # type: ignore[no-untyped-call]
        }
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        return arrays, json.loads(header["__metadata__"]["notes"])
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"not a tensorparity array file: {error}") from error


def values(content: bytes) -> dict[str, Array]:
    """The arrays alone, with bfloat16 as float32."""
    return loads(content, bfloat16=False)[0]


def _values(data: bytes, dtype: str, bfloat16: bool) -> Array:
    if dtype != "BF16":
        return np.frombuffer(data, _DTYPES[dtype])
    if not bfloat16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, numpy_dtype("bfloat16"))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def write_atomically(path: Path, content: bytes) -> None:
    partial = os.path.join(path.parent, f".{os.urandom(16).hex()}.partial")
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
        if name not in self._present and not (path := self._path(name)).exists():
            if not self._present:
                self.folder.mkdir(exist_ok=True)
            write_atomically(path, content)
        self._present.add(name)
        return name

    def get(self, name: str) -> bytes:
        path = self._path(name)
        if self.folder.is_symlink() or path.is_symlink():
            raise UsageError(f"{path} is behind a link, which could lead outside the run folder. Copy the real file.")
        try:
            content = path.read_bytes()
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
            transfer = shutil.copyfile if file.partition(".")[0] in keep else os.replace
            transfer(os.path.join(self.folder, file), os.path.join(other.folder, file))

    def keep_only(self, names: set[str]) -> None:
        """Deletes the store's other files, and nothing that it did not write."""
        for path in self.folder.glob("*.safetensors"):
            if _FILE_NAME.fullmatch(path.name) and path.stem not in names:
                path.unlink()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"
