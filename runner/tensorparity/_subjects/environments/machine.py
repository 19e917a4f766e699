"""What this machine offers: a GPU, memory, and other versions of Python."""

import contextlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

_GPU_MEGABYTES = 2048  # for one process: a CUDA context, a framework's kernels and cuDNN's workspace


@cache
def has_gpu() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return _output("nvidia-smi", "-L").startswith("GPU")


def gpu_processes() -> int | None:
    """How many backends fit in the free memory of the GPU that they would use. None where nothing says."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    free = _output("nvidia-smi", "-i", first, "--query-gpu=memory.free", "--format=csv,noheader,nounits").strip()
    return max(int(free) // _GPU_MEGABYTES, 1) if free.isdigit() else None


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory() -> int:
    """In bytes. A container's limit counts, which the machine's own figure ignores."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def find_python(version: str) -> str | None:
    """A working interpreter of that version, on PATH or in pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    candidates = [shutil.which(f"python{version}"), *sorted(pyenv.glob(f"versions/{version}.*/bin/python"))]
    for candidate in filter(None, candidates):
        # A pyenv shim is on PATH even for a version that is not active, and then fails.
        reply = _output(str(candidate), "-I", "-c", "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)")
        if reply.startswith(f"{version} "):
            return reply.partition(" ")[2].strip()
    return None


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
