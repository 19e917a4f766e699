"""The model loader for tensors that another program wrote. Such a model gives the same answer to any input."""

from __future__ import annotations

import contextlib
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np


class Dump:
    recorded = True
    takes_others = True

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._arrays = arrays

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self._arrays

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        for name, array in self._arrays.items():
            recorder.layer = name
            recorder.op("", [], array, place=name)
        yield


def load(path: str, device: str) -> Dump:
    file = Path(path)
    try:
        if file.suffix == ".safetensors":
            arrays = _safetensors(file)
        elif file.suffix == ".npz":
            with np.load(file, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive.files if not name.startswith("__MACOSX/")}
        else:
            files = [npy for npy in file.glob("*.npy") if not npy.name.startswith(".")] if file.is_dir() else [file]
            arrays = _by_number({npy.stem: np.load(npy, allow_pickle=False) for npy in files})
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        if "pickle" in str(error):
            cause = "holds pickled objects or no arrays at all, and pickles are refused. Save plain arrays of numbers"
        else:
            cause = f"is truncated or damaged ({error}). Write it again"
        raise NotImplementedError(f"{path} {cause}.") from error
    arrays = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    return Dump({name: array.astype(array.dtype.newbyteorder("="), copy=False) for name, array in arrays.items()})


def _safetensors(file: Path) -> dict[str, Any]:
    import ml_dtypes  # noqa: F401  (it teaches NumPy bfloat16)
    from safetensors.numpy import load_file

    return _by_number(load_file(file))


def _by_number(arrays: dict[str, Any]) -> dict[str, Any]:
    """Where the file keeps no order, layer2 comes before layer10."""
    return dict(sorted(arrays.items(), key=lambda item: re.sub(r"\d+", lambda found: found[0].zfill(12), item[0])))
