"""Where managed environments and computed references are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TENSORPARITY_CACHE") or platformdirs.user_cache_dir("tensorparity")).absolute()
