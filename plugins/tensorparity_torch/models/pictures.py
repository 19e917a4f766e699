"""Picture files, as a viewer shows them."""

from __future__ import annotations

from typing import Any

import numpy as np


def read(path: str) -> Any:
    """Upright, in RGB. Pillow would clip a grey picture of 16 bits to white."""
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
    return picture.convert("RGB")
