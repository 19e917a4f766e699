"""Tells this process's own memory from that of a file or of another process, which must never be written."""

from __future__ import annotations

import bisect
import ctypes
import mmap
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

# Shared mappings, and read-only ones of a file. A private mapping that is writable copies each page that is written.
_FOREIGN = re.compile(rb"^(\w+)-(\w+) (?:...s |r-.p \w+ \S+ [1-9])", re.MULTILINE)
# The mappings of files in which no page has been written.
_UNCHANGED = re.compile(
    rb"^(\w+)-(\w+) \S+ \w+ \S+ [1-9].*\n(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB", re.MULTILINE
)


class Memory:
    """What is mapped at this moment."""

    def __init__(self) -> None:
        self._foreign: list[tuple[int, int]] | None
        try:
            with open("/proc/self/maps", "rb") as maps:
                self._foreign = [(int(start, 16), int(end, 16)) for start, end in _FOREIGN.findall(maps.read())]
        except OSError:  # only Linux lists them
            self._foreign = None

    def is_foreign(self, array: Any) -> bool:
        """Whether it is known to lie in a file or in shared memory."""
        if self._foreign is None:
            return any(isinstance(owner, mmap.mmap) for owner in _owners(array))
        address = array.__array_interface__["data"][0]
        before = bisect.bisect(self._foreign, (address + 1, 0))  # they are listed in order
        return bool(array.size and before) and address < self._foreign[before - 1][1]

    def is_ours(self, array: Any) -> bool:
        """Whether it is known that it can be written, and that nobody else would see that."""
        if self._foreign is None and not any(isinstance(a, np.ndarray) and a.flags.owndata for a in _owners(array)):
            return False
        return bool(array.flags.writeable) and not self.is_foreign(array)


class Pages:
    """Keeps the pages of only one mapped array in this process. The system's cache holds the others while it can."""

    def __init__(self) -> None:
        self._last: Any = None
        try:
            with open("/proc/self/smaps", "rb") as maps:
                self._files = [(int(start, 16), int(end, 16)) for start, end in _UNCHANGED.findall(maps.read())]
        except OSError:  # only Linux lists them
            self._files = []

    def turn_to(self, array: Any) -> None:
        last, self._last = self._last, array
        if last is None or last is array or not last.flags.c_contiguous:
            return
        start, end = last.ctypes.data, last.ctypes.data + last.nbytes
        if any(first <= start and end <= stop for first, stop in self._files):  # any other memory would be lost
            start, end = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(max(end - start, 0)), mmap.MADV_DONTNEED)


def _owners(value: Any) -> Iterator[Any]:
    while value is not None:
        yield value
        value = value.obj if isinstance(value, memoryview) else getattr(value, "base", None)
