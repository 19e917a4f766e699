"""JAX's persistent compilation cache. Nearly every case has shapes of its own, so compiling is most of a first run."""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path

import jax

_LARGEST = 2**27  # bytes


def enable() -> None:
    chosen = jax.config.jax_compilation_cache_dir  # from JAX_COMPILATION_CACHE_DIR
    folder = chosen or _own_folder()
    if "://" not in folder and not _is_writable(folder):
        jax.config.update("jax_enable_compilation_cache", False)
        return
    jax.config.update("jax_compilation_cache_dir", folder)
    # By default JAX keeps only what took a second to compile.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A folder that the user chose may hold their own programs, which are not ours to evict.
    if not chosen:
        _trim(folder)


def _own_folder() -> str:
    """The host names its cache folder, except behind ssh."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(os.environ.get("TENSORPARITY_CACHE") or os.path.join(caches, "tensorparity"), "jax")


def _is_writable(folder: str) -> bool:
    try:
        os.makedirs(folder, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _trim(folder: str) -> None:
    """Evicts the least recently used programs. JAX's own bound reads the whole folder again at every write."""
    with contextlib.suppress(OSError):  # another process is at it too
        entries = [(path, path.stat()) for path in Path(folder).glob("*-cache")]
        total = 0
        for path, status in sorted(entries, key=lambda entry: -max(entry[1].st_atime, entry[1].st_mtime)):
            total += status.st_size
            if total > _LARGEST:
                path.unlink()
