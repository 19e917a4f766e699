"""What the normalisations share: the arithmetic, the ranges of their inputs, and the ways to get them wrong."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._spec import Arguments, Mistake, Reference, altered, forced, known, switched
from tensorparity_specs._steps import constant, step


def normalised(fp: Arithmetic, eps: float, slip: str, x: Value) -> Value:
    """Over the last axis."""
    width, eps = x.shape[-1], constant(fp, "epsilon", eps)
    # Kernels may scale x before they subtract the mean, which rounds each element at the mean's size.
    rounded, mean = fp(x), step(fp, "mean", fp(fp.sum(x) / width))
    centred = x if "not-subtracted" in slip else step(fp, "centred input", fp(rounded - fp.broadcast(mean, x.shape)))
    squared = x if "one-pass" in slip or "variance-not-centred" in slip else centred
    total = step(fp, "sum of squares", fp.sum(step(fp, "squares", fp(squared * squared))))
    if "padding-in-variance" in slip:
        total = total + (2 ** (width - 1).bit_length() - width) * mean * mean
    variance = fp(total / (max(width - 1, 1) if "unbiased" in slip else width))
    if "one-pass" in slip:
        variance = fp(variance - step(fp, "squares", fp(mean * mean)))
    variance = step(fp, "variance", variance)
    if "eps-outside" in slip:
        spread = fp(fp(anp.sqrt(variance)) + eps)
    else:
        spread = fp(anp.sqrt(anp.maximum(variance, eps) if "epsilon-as-floor" in slip else fp(variance + eps)))
    return fp(centred / fp.broadcast(spread * spread if "root-missing" in slip else spread, x.shape))


RANGES = {  # mean and spread
    "unit": (0.3, 1.0),
    "small": (0.0, 0.02),
    "tiny": (0.0, 1e-5),
    "large": (0.0, 300.0),
    "offset": (30.0, 1.0),
    "large-mean": (1e4, 1.0),
    "constant": (0.75, 0.0),
}


def tags(values: str = "unit", **_: Any) -> list[str]:
    return [] if values == "unit" else [values]


def drifting(arguments: Arguments) -> Arguments:
    """The mean and the spread grow along each row, so that no part of it has the statistics of the whole."""
    x = arguments["x"]
    growth = np.linspace(0, 1, x.shape[-1]) ** 4
    return {"x": (x.astype(np.float64) * (1 + 4 * growth) + 4 * growth).astype(x.dtype)}


DEFAULT_EPSILONS = {
    "1e-3": "Keras",
    "1e-5": "torch, Paddle, Caffe2 and ONNX",
    "1e-6": "Flax",
    "1e-7": "MindSpore",
    "1e-12": "BERT",
}


def norm_mistakes(right: Reference, layer: str, epsilons: Mapping[str, str] = DEFAULT_EPSILONS) -> list[Mistake]:
    """`epsilons` says whose default each one is."""
    return [
        *epsilon_mistakes(right, layer, epsilons, "variance"),
        known("unbiased-variance", partial(right, slip="unbiased"), layer=layer),
    ]


def epsilon_mistakes(right: Reference, layer: str, epsilons: Mapping[str, str], under_root: str) -> list[Mistake]:
    return [
        *(
            known("epsilon-{eps}", forced(right, eps=float(eps)), eps=eps, layer=layer, owner=owner)
            for eps, owner in epsilons.items()
        ),
        known("epsilon-dropped", forced(right, eps=0.0), layer=layer, under_root=under_root),
        known("epsilon-outside-root", partial(right, slip="eps-outside"), layer=layer, under_root=under_root),
    ]


def bias_dropped(right: Reference) -> Mistake:
    return known("bias-dropped", altered(right, bias=lambda bias: 0 * bias), where="after scaling by weight")


def rare_norm_mistakes(right: Reference) -> list[Mistake]:
    return [
        switched("mean-not-subtracted", right),
        switched("variance-not-centred", right),
        switched("epsilon-as-floor", right),
        switched("padding-in-variance", right),
        switched("root-missing", right),
        switched("one-pass-variance", right, unstable=True),
    ]
