"""What batch_norm and group_norm share: an array [N, C, ...], and a weight and a bias for each channel."""

import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.normalising import RANGES
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Output
from tensorparity_specs._steps import step


def spread(fp: Arithmetic, by_channel: Value, x: Value) -> Value:
    return fp.broadcast(by_channel.reshape(-1, *[1] * (x.ndim - 2)), x.shape)


def scaled_and_shifted(fp: Arithmetic, normal: Value, weight: Value, bias: Value) -> Value:
    return fp(fp(step(fp, "normalised input", normal) * spread(fp, weight, normal)) + spread(fp, bias, normal))


def shape(batch: int, channels: int, height: int, width: int, rank: int) -> tuple[int, ...]:
    return (batch, channels, *(2, height, width)[5 - rank :])


def inputs(draw: Draw, shape: tuple[int, ...], values: str) -> Arguments:
    """Each example and channel has a mean and a spread of its own, so that statistics over other axes show."""
    centre, scale = RANGES[values]
    planes = (*shape[:2], *[1] * (len(shape) - 2))
    x = draw.rng.standard_normal(shape) * draw.rng.uniform(0.5, 1.2, planes) + draw.rng.standard_normal(planes) / 2
    return {
        "x": draw.cast(np.asarray(centre + scale * x)),
        "weight": draw.normal(shape[1], mean=1.0, scale=0.5),
        "bias": draw.normal(shape[1], scale=1.0),
    }


def layout(x: Array, with_batch: bool) -> Output:
    """`with_batch` says that the examples share their statistics, and so their noise."""
    pixels = tuple(range(2, x.ndim))
    return Output(("batch", "channel", "..."), noise_axes=(0, *pixels) if with_batch else pixels or (1,))


def gradients(x: Array, with_batch: bool) -> dict[str, Output]:
    return {"x": layout(x, with_batch), "weight": Output(["channel"]), "bias": Output(["channel"])}


WEIGHT_TOO_SHORT = Case(
    "weight-too-short", kind="invalid", dtypes=["float32"], edit=lambda a: {"weight": a["weight"][1:]}
)
