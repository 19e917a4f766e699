"""Mistakes in normalisations and in the statistics that they are made of."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn import functional

from .call import Call, OpMistake, epsilon, mistake

_BY_STATISTICS = ("layer_norm", "rms_norm", "group_norm")


def mistakes(call: Call) -> Iterator[OpMistake]:
    if not call.is_floating:
        return
    if call.name in (*_BY_STATISTICS, "batch_norm", "instance_norm", "normalize"):
        yield epsilon(_epsilon(call), lambda value: call.given(eps=max(value, 1e-30)))
    if call.name in _BY_STATISTICS:
        yield from _formulas(call)
    if call.name == "batch_norm":
        yield from _batch(call)
    if call.name == "group_norm":
        channels, own = call.x.shape[1], call["num_groups"]
        for groups in (n for n in range(1, channels + 1) if channels % n == 0 and n != own):
            how = f"{own} channels to a group, not {own} groups" if groups * own == channels else f"{groups} groups"
            fix = f"Use {own} groups."
            yield mistake("group-count", f"the normalisation has {how}", fix, call.given(num_groups=groups))
        woven = call.instead(_in_strided_groups)
        summary = f"a group holds channels that are {own} apart, and the source's holds adjacent ones"
        yield mistake("group-order", summary, "Split the channels into groups first, and then within them.", woven)
        yield from _other_statistics(call)
    if call.name == "normalize":
        whole = call.instead(lambda c: c.given(x=c.x.flatten(), dim=0).run().reshape(c.x.shape))
        yield mistake("norm-over-all-axes", "the norm is that of the whole array", "Give it the axis.", whole)
    if call.name in ("var", "std") and len(call.args) < 3:
        unbiased = call.kwargs.get("unbiased", call.kwargs.get("correction", 1))
        rest = {name: value for name, value in call.kwargs.items() if name not in ("unbiased", "correction")}
        other = call.instead(lambda call: call.function(*call.args, **rest, correction=int(not unbiased)))
        yield _divisor(other, bool(unbiased))


def _batch(call: Call) -> Iterator[OpMistake]:
    axes = (0, *range(2, call.x.ndim))
    if call["training"]:
        mean, variance = call.x.mean(axes), call.x.var(axes, correction=0)
        fresh = call.given(running_mean=0 * mean, running_var=torch.ones_like(mean), training=False)
        yield mistake(
            "inference-mode", "a mean of 0 and a variance of 1 are used", "Use the batch's statistics.", fresh
        )
        yield _divisor(call.given(running_mean=mean, running_var=call.x.var(axes), training=False), unbiased=False)
    else:
        mean, variance = call["running_mean"], call["running_var"]
        summary = "the batch's own statistics are used, as in training"
        training = call.given(running_mean=None, running_var=None, training=True)
        yield mistake("training-mode", summary, "Run the port in inference mode.", training)
        summary, fix = "the variance is taken for the standard deviation", "Divide by its root."
        yield mistake("variance-read-as-deviation", summary, fix, call.given(running_var=variance**2))
    widened = (variance.sqrt() + call["eps"]) ** 2 - call["eps"]
    yield _outside_root(call.given(running_mean=mean, running_var=widened, training=False))
    if call.x.ndim > 2:
        alone = call.instead(lambda c: functional.instance_norm(c.x, weight=c["weight"], bias=c["bias"], eps=c["eps"]))
        yield mistake("instance-norm", "each example is normalised alone", "Use a batch normalisation.", alone)


def _other_statistics(call: Call) -> Iterator[OpMistake]:
    """Of a group normalisation, whose axes are here the batch, the group, its channels and the pixels."""

    def over(axes: tuple[int, ...], call: Call) -> Tensor:
        parts = call.x.reshape(len(call.x), call["num_groups"], call.x.shape[1] // call["num_groups"], -1)
        variance, mean = torch.var_mean(parts, axes, correction=0, keepdim=True)
        return _normalised(
            call.given(x=((parts - mean) * (variance + call["eps"]).rsqrt()).reshape(call.x.shape)), lambda x, _: x
        )

    fix = "Take them over one example's group, with all of its pixels."
    for axes, how in (((0, 2, 3), "are shared by the examples"), ((2,), "are taken for each pixel")):
        yield mistake("statistics-axes", f"the statistics {how}", fix, call.instead(partial(over, axes)))


def _outside_root(make: Call) -> OpMistake:
    return mistake("epsilon-outside-root", "the epsilon is added after the root", "Add it to the variance.", make)


def _in_strided_groups(call: Call) -> Any:
    order = torch.arange(call.x.shape[1], device=call.x.device).reshape(-1, call["num_groups"]).T.flatten()
    affine = {name: call[name][order] for name in ("weight", "bias") if call[name] is not None}
    return call.given(x=call.x[:, order], **affine).run()[:, order.argsort()]


def _divisor(make: Call, unbiased: bool) -> OpMistake:
    right, wrong = ("n - 1", "n") if unbiased else ("n", "n - 1")
    name = "biased-variance" if unbiased else "unbiased-variance"
    return mistake(
        name, f"the variance is divided by {wrong}, not by {right}", f"Divide by {right}.", make, subtle=True
    )


def _epsilon(call: Call) -> float:
    return float(torch.finfo(call.x.dtype).eps if call["eps"] is None else call["eps"])


def _formulas(call: Call) -> Iterator[OpMistake]:
    def using(formula: Callable[[Tensor, float], Tensor]) -> Call:
        return call.instead(lambda call: _normalised(call, formula))

    def centred(x: Tensor) -> Tensor:
        return x if call.name == "rms_norm" else x - x.mean(-1, keepdim=True)

    def scaled(x: Tensor, eps: float, correction: int = 0) -> Tensor:
        return x * torch.rsqrt(x.square().sum(-1, keepdim=True) / (x.shape[-1] - correction) + eps)

    outside = using(lambda x, eps: centred(x) / (centred(x).square().mean(-1, keepdim=True).sqrt() + eps))
    yield _outside_root(outside)
    yield _divisor(using(lambda x, eps: scaled(centred(x), eps, 1)), unbiased=False)
    if call.name == "rms_norm":
        shifted = using(lambda x, eps: scaled(x - x.mean(-1, keepdim=True), eps))
        yield mistake("mean-subtracted", "the mean is subtracted, as in a layer norm", "Use an RMS norm.", shifted)
        spread = using(lambda x, eps: x * torch.rsqrt(x.var(-1, correction=0, keepdim=True) + eps))
        yield mistake("variance-for-mean-square", "it divides by the standard deviation", "Use an RMS norm.", spread)
        summed = using(lambda x, eps: x * torch.rsqrt(x.square().sum(-1, keepdim=True) + eps))
        yield mistake("squares-not-averaged", "the squares are summed, as in an L2 norm", "Take their mean.", summed)
    else:
        summary = "the mean is not subtracted, as in an RMS norm"
        yield mistake("mean-not-subtracted", summary, "Subtract the mean.", using(scaled))
    narrow = using(lambda x, eps: centred(x) * torch.rsqrt(centred(x).half().square().to(x).mean(-1, True) + eps))
    yield mistake("squares-in-float16", "the squares are taken in float16", "Take them in float32.", narrow, tier=1)


def _normalised(call: Call, formula: Callable[[Tensor, float], Tensor]) -> Tensor:
    """`formula` works along the last axis."""
    x = call.x
    grouped = call.name == "group_norm"
    rows = x.reshape(len(x), call["num_groups"], -1) if grouped else x.flatten(-len(call["normalized_shape"]))
    result: Any = formula(rows, _epsilon(call)).reshape(x.shape)
    shape = (-1, *[1] * (x.ndim - 2)) if grouped else call["normalized_shape"]
    if call["weight"] is not None:
        result = result * call["weight"].reshape(shape)
    return result if call.name == "rms_norm" or call["bias"] is None else result + call["bias"].reshape(shape)
