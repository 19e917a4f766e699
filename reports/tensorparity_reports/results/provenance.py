"""Tells what this user's own runs wrote from what came from elsewhere, by a record in their cache.

A run folder names ports, interpreters and other code. Only what is on record may run without the user naming it.
"""

import contextlib
import hashlib
from pathlib import Path

from tensorparity_core.cache import cache_folder


def record(content: bytes) -> None:
    with contextlib.suppress(OSError):  # the user then has to name the code
        path = _entry(content)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def is_recorded(content: bytes) -> bool:
    with contextlib.suppress(OSError):
        return _entry(content).is_file()
    return False


def _entry(content: bytes) -> Path:
    return cache_folder() / "own-runs" / hashlib.sha256(content).hexdigest()
