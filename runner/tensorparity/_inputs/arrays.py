"""Named arrays from .npz and safetensors files. Sizes are read from the headers, before any data."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors

from tensorparity._inputs.files import first_bytes
from tensorparity_reports._arrays import Array
from tensorparity_reports._errors import UsageError
from tensorparity_specs._domain import MOST_ELEMENTS
from tensorparity_specs._dtypes import numpy_dtype

_SAFETENSORS_DTYPES = (
    "BOOL",
    "F16",
    "BF16",
    "F32",
    "F64",
    *(f"{sign}{bits}" for sign in "IU" for bits in (8, 16, 32, 64)),
)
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
        for name, size in sizes.items():
            if size > self.array_elements:
                raise UsageError(
                    f"{path}: {name} is too large: {size:,} elements, and the limit is {self.array_elements:,}. "
                    "Use a part of it."
                )
        if (total := sum(sizes.values())) > self.total_elements:
            raise UsageError(
                f"{path} is too large: {total:,} elements in all, and the limit is {self.total_elements:,}. Use fewer."
            )


INPUTS = Limits(file_bytes=2**32, array_elements=MOST_ELEMENTS, total_elements=2**29)
CHECKPOINTS = Limits(file_bytes=2**34, array_elements=2**30, total_elements=2**31)


def pickled(path: Path) -> UsageError:
    return UsageError(f"{path} is pickled, which is refused. {_CONVERT}")


def read(path: Path, limits: Limits = INPUTS, wanted: Callable[[str], bool] = lambda name: True) -> dict[str, Array]:
    """The content decides the format, whatever the name says."""
    start = first_bytes(path, limits.file_bytes)
    if start[8:9] == b"{":
        with _damaged(path):
            return _safetensors(path, limits, wanted)
    if start.startswith(b"PK"):
        with _damaged(path), zipfile.ZipFile(path) as archive:
            return _npz(path, archive, limits, wanted)
    if start.startswith(b"\x80"):
        raise pickled(path)
    if start.startswith(b"version https://"):
        raise UsageError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    what = "holds one array without a name" if start.startswith(b"\x93NUMPY") else "is neither .npz nor safetensors"
    raise UsageError(f"{path} {what}. Save arrays under their names: numpy.savez('inputs.npz', x=x, ...)")


@contextmanager
def _damaged(path: Path) -> Iterator[None]:
    try:
        yield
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


def _safetensors(path: Path, limits: Limits, wanted: Callable[[str], bool]) -> dict[str, Array]:
    with safetensors.safe_open(path, "np") as file:
        slices = {name: file.get_slice(name) for name in filter(wanted, file.keys())}
        limits.check(path, {name: math.prod(part.get_shape()) for name, part in slices.items()})
        for name, part in slices.items():
            if part.get_dtype() not in _SAFETENSORS_DTYPES:
                raise UsageError(f"{path}: {name} has dtype {part.get_dtype()}, which no spec has. Save it as float32.")
            if part.get_dtype() == "BF16":
                numpy_dtype("bfloat16")  # which teaches NumPy that name
        return {name: file.get_tensor(name) for name in slices}


def _npz(path: Path, archive: zipfile.ZipFile, limits: Limits, wanted: Callable[[str], bool]) -> dict[str, Array]:
    if any(name.endswith(".pkl") for name in archive.namelist()):  # as torch.save writes
        raise pickled(path)
    members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
    members = {name: member for name, member in members.items() if wanted(name) and not name.startswith("__MACOSX/")}
    sizes = {}
    for name, member in members.items():
        with archive.open(member) as file:
            first = np.lib.format.read_magic(file) == (1, 0)
            start = file.tell()
            if int.from_bytes(file.read(2 if first else 4), "little") > 10_000:  # NumPy would inflate it all first
                raise ValueError(f"the header of {name} is far too long")
            file.seek(start)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
                file
            )
        if dtype.hasobject:
            raise UsageError(
                f"{path}: {name} is an object array, which needs pickle and is refused. Save one rectangular array of "
                "numbers, padded where rows differ, as by array.astype('int64'). Leave out what is None."
            )
        if dtype.kind not in "biufU" or (dtype.kind == "f" and dtype.itemsize > 8):
            hint = " For bfloat16, use safetensors." if dtype.kind == "V" else ""
            raise UsageError(f"{path}: {name} has dtype {dtype}, which no spec has. Save it as float32 or int64.{hint}")
        sizes[name] = math.prod(shape) * max(dtype.itemsize // 8, 1)
    limits.check(path, sizes)

    arrays = {}
    for name, member in members.items():
        with archive.open(member) as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        arrays[name] = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return arrays


def converted(name: str, array: Array, dtype: str) -> Array:
    """In a floating dtype it may be rounded, but not overflow. In any other it must stay what it is."""
    if array.dtype.kind == "U":
        raise UsageError(f"{name} holds text, and must hold numbers. Save it as {dtype}.")
    if array.dtype.name == dtype:
        return array
    with np.errstate(all="ignore"):
        source = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
        result = source.astype(numpy_dtype(dtype))
        lost = np.isfinite(source) & ~np.isfinite(result) if "float" in dtype else result != source
    if lost.any():
        index = np.unravel_index(lost.argmax(), lost.shape)
        step = {"bool": "Use true or 1 to attend, and false or 0 to hide."}.get(
            dtype, "Correct it, or use another --dtype."
        )
        raise UsageError(f"{name}{list(map(int, index)) or ''} is {array[index]}, which {dtype} cannot hold. {step}")
    return result
