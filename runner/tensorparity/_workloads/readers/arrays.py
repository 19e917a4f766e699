"""Named arrays from .npz and safetensors files. Sizes are read from the headers, before any data."""

import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors

from tensorparity._workloads.readers.files import first_bytes
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import numpy_dtype
from tensorparity_core.errors import UsageError
from tensorparity_specs.internal import MOST_ELEMENTS

ZIP_START = b"PK"
PICKLE_START = b"\x80"
_SAFETENSORS_DTYPES = ("BOOL", "F16", "BF16", "F32", "F64", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64")
_MOST_NPY_HEADER_BYTES = 10_000
_CONVERT = (
    "Loading a pickle can run any code. If you trust it, convert it once: "
    "safetensors.torch.save_file(torch.load(PATH, weights_only=True), 'model.safetensors')"
)


@dataclass(frozen=True)
class Limits:
    file_bytes: int
    array_elements: int
    total_elements: int

    def check(self, path: Path, sizes: Mapping[str, int]) -> None:
        """Refuses arrays that are too large, alone or together. `sizes` are their numbers of elements."""
        for name, size in sizes.items():
            if size > self.array_elements:
                raise UsageError(
                    f"{path}: {name} is too large: {size:,} elements, and the limit is {self.array_elements:,}. "
                    "Use a part of it."
                )
        total = sum(sizes.values())
        if total > self.total_elements:
            raise UsageError(
                f"{path} is too large: {total:,} elements in all, and the limit is {self.total_elements:,}. Use fewer."
            )


INPUTS = Limits(file_bytes=2**32, array_elements=MOST_ELEMENTS, total_elements=2**29)
CHECKPOINTS = Limits(file_bytes=2**34, array_elements=2**30, total_elements=2**31)


def pickle_refusal(path: Path) -> UsageError:
    return UsageError(f"{path} is pickled, which is refused. {_CONVERT}")


def is_safetensors(start: bytes) -> bool:
    """Whether a file's first bytes are a length and the opening of a JSON header."""
    return start[8:9] == b"{"


def read(path: Path, limits: Limits = INPUTS, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, Array]:
    """The arrays whose names are `wanted`. The file's content decides the format, whatever its name says."""
    start = first_bytes(path, limits.file_bytes)
    try:
        if is_safetensors(start):
            return _safetensors(path, limits, wanted)
        if start.startswith(ZIP_START):
            with zipfile.ZipFile(path) as archive:
                return _npz(path, archive, limits, wanted)
    except (
        safetensors.SafetensorError,
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        RuntimeError,
        OSError,
    ) as error:
        raise UsageError(f"{path} is truncated or damaged ({error}). Save or download it again.") from error
    if start.startswith(PICKLE_START):
        raise pickle_refusal(path)
    what = "holds one array without a name" if start.startswith(b"\x93NUMPY") else "is neither .npz nor safetensors"
    raise UsageError(f"{path} {what}. Save arrays under their names: numpy.savez('inputs.npz', x=x, ...)")


def _safetensors(path: Path, limits: Limits, wanted: Callable[[str], bool]) -> dict[str, Array]:
    with safetensors.safe_open(path, "np") as file:
        slices = {name: file.get_slice(name) for name in filter(wanted, file.keys())}
        limits.check(path, {name: math.prod(part.get_shape()) for name, part in slices.items()})
        for name, part in slices.items():
            if part.get_dtype() not in _SAFETENSORS_DTYPES:
                raise UsageError(f"{path}: {name} has dtype {part.get_dtype()}, which no spec has. Save it as float32.")
            if part.get_dtype() == "BF16":
                numpy_dtype("bfloat16")  # registers the dtype with NumPy, where safetensors looks it up
        return {name: file.get_tensor(name) for name in slices}


def _npz(path: Path, archive: zipfile.ZipFile, limits: Limits, wanted: Callable[[str], bool]) -> dict[str, Array]:
    members = _npz_members(path, archive, wanted)
    sizes = {}
    for name, member in members.items():
        with archive.open(member) as file:
            shape, dtype = _npy_header(name, file)
        _check_dtype(path, name, dtype)
        sizes[name] = math.prod(shape) * max(dtype.itemsize // 8, 1)  # a string counts once for every 8 bytes
    limits.check(path, sizes)

    arrays = {}
    for name, member in members.items():
        with archive.open(member) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        native = array.dtype.newbyteorder("=")
        arrays[name] = array.astype(native, order="C", copy=False)
    return arrays


def _npz_members(path: Path, archive: zipfile.ZipFile, wanted: Callable[[str], bool]) -> dict[str, str]:
    """The file in the archive for each array's name."""
    members = {}
    for member in archive.namelist():
        if member.endswith(".pkl"):  # as torch.save writes
            raise pickle_refusal(path)
        if not member.endswith(".npy") or member.startswith("__MACOSX/"):
            continue
        name = member.removesuffix(".npy")
        if name in members:
            raise UsageError(f"{path} has two arrays named {name}. Save it anew, with one.")
        if wanted(name):
            members[name] = member
    return members


def _npy_header(name: str, file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """An array's shape and dtype."""
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    # NumPy would inflate the whole header before it looks at its length.
    start = file.tell()
    length = int.from_bytes(file.read(2 if is_version_1 else 4), "little")
    if length > _MOST_NPY_HEADER_BYTES:
        raise ValueError(f"the header of {name} is far too long")
    file.seek(start)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _check_dtype(path: Path, name: str, dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise UsageError(
            f"{path}: {name} is an object array, which needs pickle and is refused. Save one rectangular array of "
            "numbers, padded where rows differ, as by array.astype('int64'). Leave out what is None."
        )
    is_long_double = dtype.kind == "f" and dtype.itemsize > 8
    if dtype.kind not in "biufU" or is_long_double:
        hint = " For bfloat16, use safetensors." if dtype.kind == "V" else ""
        raise UsageError(f"{path}: {name} has dtype {dtype}, which no spec has. Save it as float32 or int64.{hint}")


def converted(name: str, array: Array, dtype: str) -> Array:
    """The array in another dtype. A floating dtype may round values but not overflow; any other must keep them."""
    if array.dtype.kind == "U":
        raise UsageError(f"{name} holds text, and must hold numbers. Save it as {dtype}.")
    if array.dtype.name == dtype:
        return array
    with np.errstate(all="ignore"):
        source = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        result = source.astype(numpy_dtype(dtype))
        lost = _lost(source, result)
    if not lost.any():
        return result

    index = [int(position) for position in np.unravel_index(lost.argmax(), lost.shape)]
    element = f"{name}{index}" if index else name
    next_step = "Correct it, or use another --dtype."
    if dtype == "bool":
        next_step = "Use true or 1 to attend, and false or 0 to hide."
    raise UsageError(f"{element} is {array[tuple(index)]}, which {dtype} cannot hold. {next_step}")


def _lost(source: Array, result: Array) -> Array:
    """Where a conversion overflowed a floating dtype, or changed a value in any other."""
    if "float" in result.dtype.name:
        return np.asarray(np.isfinite(source) & ~np.isfinite(result))
    return np.asarray(result != source)
