from __future__ import annotations

import numpy as np

from .eager import Blob, run, shape


def rms_norm(x: Blob, weight: Blob, eps: float) -> Blob:
    bias = np.zeros(shape(weight), np.float32)
    return run("RMSNorm", x, weight, bias, outputs=2, axis=len(shape(x)) - 1, eps=float(eps))[0]
