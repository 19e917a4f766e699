"""How many backends can hold a checkpoint at once."""

import contextlib
import ctypes
from pathlib import Path

import psutil

# Bytes, and copies of the weights. With bert-base, the five default backends take 60% of this estimate.
_FRAMEWORK, _COPIES = 0.7e9, 3
_HOST, _HOST_COPIES, _REFERENCE = 0.4e9, 2, 0.8e9


def available() -> float:
    """In bytes. A container's limit counts, which the machine's own figure ignores."""
    free = [psutil.virtual_memory().available]
    for limit, usage, cache in (
        ("memory.max", "memory.current", "memory.stat"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
    ):
        with contextlib.suppress(OSError, ValueError):
            most, used, statistics = (Path("/sys/fs/cgroup", name).read_text() for name in (limit, usage, cache))
            counts = dict(line.split() for line in statistics.splitlines())
            free.append(int(most) - int(used) + int(counts.get("inactive_file", 0)) + int(counts.get("active_file", 0)))
    return float(0.8 * min(free))


def share(budget: float, weight_bytes: int, jobs: int) -> tuple[int, int]:
    """How many backends run together, and how many references are computed ahead of them. One always does."""
    backend, left = _FRAMEWORK + _COPIES * weight_bytes, budget - _HOST - _HOST_COPIES * weight_bytes
    ahead = max(min(jobs // 2, int(left / 4 // _REFERENCE)), 1)
    return max(int((left - (ahead + 1) * _REFERENCE) // backend), 1), ahead


def give_back() -> None:
    """Returns freed memory to the system. glibc holds on to all that lies below an array that is kept."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def kept(elements: int, weight_bytes: int) -> int:
    """The bytes of all the references, if those are fewer than a backend's weights take, and otherwise 0.

    It is then better to keep them, and let the backends take turns. Each element has a value and a noise, in float64.
    """
    return 16 * elements if 16 * elements < _COPIES * weight_bytes else 0
