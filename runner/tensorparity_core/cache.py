"""Where managed environments and computed references are kept."""

import os
from functools import cache
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TENSORPARITY_CACHE") or _default()).absolute()


@cache
def _default() -> str:
    return platformdirs.user_cache_dir("tensorparity")
