"""What the normalisations share: the arithmetic, the ranges of their inputs, and the ways to get them wrong."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._spec import Arguments, Mistake, Reference, changed
from tensorparity_specs._steps import constant, step


def normalised(fp: Arithmetic, eps: float, slip: str, x: Value) -> Value:
    """Over the last axis."""
    width, eps = x.shape[-1], constant(fp, "epsilon", eps)
    # Kernels may scale x before they subtract the mean, which rounds each element at the mean's size.
    rounded, mean = fp(x), step(fp, "mean", fp(fp.sum(x) / width))
    centred = x if "uncentred" in slip else step(fp, "centred input", fp(rounded - fp.broadcast(mean, x.shape)))
    squared = x if "one-pass" in slip or "raw-squares" in slip else centred
    total = step(fp, "sum of squares", fp.sum(step(fp, "squares", fp(squared * squared))))
    if "lanes" in slip:
        total = total + (2 ** (width - 1).bit_length() - width) * mean * mean
    variance = fp(total / (max(width - 1, 1) if "unbiased" in slip else width))
    if "one-pass" in slip:
        variance = fp(variance - step(fp, "squares", fp(mean * mean)))
    variance = step(fp, "variance", variance)
    if "eps-outside" in slip:
        spread = fp(fp(anp.sqrt(variance)) + eps)
    else:
        spread = fp(anp.sqrt(anp.maximum(variance, eps) if "eps-floor" in slip else fp(variance + eps)))
    return fp(centred / fp.broadcast(spread * spread if "no-root" in slip else spread, x.shape))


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
        Mistake(
            "unbiased-variance",
            f"{layer} divides the squares by one less than their number.",
            "Use the biased variance: divide by their number.",
            partial(right, slip="unbiased"),
        ),
    ]


def epsilon_mistakes(right: Reference, layer: str, epsilons: Mapping[str, str], under_root: str) -> list[Mistake]:
    fix = f"Divide by sqrt({under_root} + eps)."
    return [
        *(
            Mistake(
                f"epsilon-{eps}",
                f"{layer} uses epsilon {eps}, the default of {owner}.",
                f"Pass eps to every {layer}.",
                changed(right, partial(lambda value, **_: {"eps": value}, float(eps))),
            )
            for eps, owner in epsilons.items()
        ),
        Mistake("epsilon-dropped", f"{layer} adds no epsilon.", fix, changed(right, lambda **_: {"eps": 0.0})),
        Mistake("epsilon-outside-root", f"{layer} adds eps after the root.", fix, partial(right, slip="eps-outside")),
    ]


def rare_norm_mistakes(right: Reference) -> list[Mistake]:
    fix = "Subtract the mean, and divide by sqrt(variance + eps)."
    slips = {
        "mean-not-subtracted": ("uncentred", "The mean is not subtracted, as in RMSNorm."),
        "variance-not-centred": ("raw-squares", "The variance is the mean of the squares of x itself."),
        "epsilon-as-floor": ("eps-floor", "The variance is raised to eps, instead of having it added."),
        "padding-in-variance": ("lanes", "Rows are padded to a power of two, and the padding counts in the variance."),
        "root-missing": ("no-root", "It divides by the variance, not by its root."),
    }
    return [
        *(Mistake(name, summary, fix, partial(right, slip=slip)) for name, (slip, summary) in slips.items()),
        Mistake(
            "one-pass-variance",
            "The variance is mean(x^2) - mean(x)^2, which cancels where the mean is large beside the spread.",
            "Subtract the mean first, and then square.",
            partial(right, slip="one-pass"),
            unstable=True,
        ),
    ]
