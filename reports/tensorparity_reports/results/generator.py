"""Every file that tensorparity writes names its generator at the top, which is how it knows what it may replace."""

import os
import re
from importlib.metadata import version
from pathlib import Path

GENERATOR = f"tensorparity {version('tensorparity')}"

_SIGNATURE = re.compile(rb"generator\W+(?:content\W+)?tensorparity \d")


def replaceable(path: Path) -> bool:
    """Whether the path is free, or holds a file of ours. A link is never ours."""
    if not os.path.lexists(path):
        return True
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(_SIGNATURE.search(file.read(400)))
    except OSError:
        return False
