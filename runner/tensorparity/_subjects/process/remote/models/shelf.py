"""Keeps arrays in a temporary file, so that they take memory only while they are read."""

from __future__ import annotations

import mmap
import os
import tempfile
import weakref
from typing import Any, Callable

import numpy as np

Shelved = Callable[[], Any]  # gives the array anew each time


class Shelf:
    """The file has no name. It is gone when the shelf and all that was put on it are."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, array: Any) -> Shelved:
        shape, dtype, size, start = array.shape, array.dtype, array.nbytes, self._file.seek(0, os.SEEK_END)
        if size < mmap.PAGESIZE:
            return array.copy().copy  # type: ignore[no-any-return]
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        before = start % mmap.ALLOCATIONGRANULARITY

        def read() -> Any:
            mapped = mmap.mmap(self._file.fileno(), before + size, access=mmap.ACCESS_COPY, offset=start - before)
            return np.ndarray(shape, dtype, mapped, before)

        return read
