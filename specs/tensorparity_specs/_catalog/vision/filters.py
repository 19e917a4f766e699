"""What the two convolutions share: their weights and bias, and the mistakes in reading those."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.vision.windows import IMAGE
from tensorparity_specs._domain import integers, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Mistake, Output, Reference, altered, changed, forced, known


def with_bias(fp: Arithmetic, y: Value, bias: Value, terms: int = 1) -> Value:
    """Kernels may start from the bias, which is then rounded again with each of the sum's terms."""
    return y if bias is None else fp(y + _carried(fp.broadcast(anp.reshape(bias, (-1, 1, 1)), y.shape), terms, fp))


_carried = primitive(lambda bias, terms, fp: fp._summed(bias, lambda: 0.0, terms))
defvjp(_carried, lambda *_: lambda g: g)


def draw_bias(draw: Draw, channels: int, values: str) -> Array:
    return draw.normal(channels, scale=1e-7 if values == "tiny" else 1.0)


BIAS_TOO_SHORT = Case("bias-too-short", kind="invalid", dtypes=["float32"], edit=lambda a: {"bias": a["bias"][1:]})


def settings(stride: Any, dilation: Any, groups: int, **_: Any) -> Iterator[str]:
    yield from integers("stride", stride, 2, 1)
    yield from integers("dilation", dilation, 2, 1)
    yield from within("groups", groups, 1)


def gradients(first: str, second: str) -> dict[str, Output]:
    """The arguments name the first two axes of the weight."""
    weight = Output((first, second, "kernel row", "kernel column"), noise_axes=(1, 2, 3))
    return {"x": IMAGE, "weight": weight, "bias": Output(["channel"])}


def tags(stride: Any = (1, 1), dilation: Any = (1, 1), groups: int = 1, **options: Any) -> Iterator[str]:
    yield from ["strided"] if max(stride) > 1 else []
    yield from ["dilated"] if max(dilation) > 1 else []
    yield from ["depthwise" if options.get("channels") == 1 else "grouped"] if groups > 1 else []
    yield from ["same"] if options.get("padding") == "same" else []
    yield from [options["values"]] if options.get("values", "unit") != "unit" else []


def _dealt(channels: int, groups: int) -> Array:
    """The channels in the order of their groups, when they are dealt out to those in turn."""
    return np.arange(channels).reshape(-1, groups).T.ravel()


def _outputs_dealt(right: Reference, fp: Arithmetic, bias: Value, **arguments: Any) -> Value:
    y = right(fp, bias=None, **arguments)
    return with_bias(fp, y[:, np.argsort(_dealt(y.shape[1], arguments["groups"]))], bias)


def _swapped(first: int, second: int, weight: Value, **_: Any) -> Arguments:
    return {"weight": anp.swapaxes(weight, first, second)} if weight.shape[first] == weight.shape[second] else {}


def _reshaped(order: tuple[int, ...], weight: Value, **_: Any) -> Arguments:
    return {"weight": anp.transpose(anp.reshape(weight, [weight.shape[axis] for axis in order]), np.argsort(order))}


_KERNEL_FIRST = " to have the kernel's axes first, as in TensorFlow and JAX,"


def mistakes(right: Reference, layout: str) -> list[Mistake]:
    return [
        known("kernel-flipped", altered(right, weight=lambda weight: weight[..., ::-1, ::-1])),
        known("kernel-transposed", changed(right, partial(_swapped, 2, 3)), layout=layout),
        known("weight-channels-transposed", changed(right, partial(_swapped, 0, 1)), layout=layout),
        known("weight-reshaped", changed(right, partial(_reshaped, (2, 3, 1, 0))), how=_KERNEL_FIRST),
        known("groups-interleaved", changed(right, lambda x, groups, **_: {"x": x[:, _dealt(x.shape[1], groups)]})),
        known("group-outputs-interleaved", partial(_outputs_dealt, right)),
        known("stride-swapped", altered(right, stride=lambda stride: stride[::-1])),
        known("dilation-ignored", forced(right, dilation=[1, 1])),
        known("bias-dropped", altered(right, bias=lambda bias: 0 * bias), where="to each output channel"),
    ]
