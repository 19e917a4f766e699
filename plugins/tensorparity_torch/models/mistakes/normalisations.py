"""Mistakes in normalisations and in the statistics that they are made of."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

import torch
from torch import Tensor

from .call import Call, Mistake, epsilon, mistake

_BY_STATISTICS = ("layer_norm", "rms_norm", "group_norm")


def mistakes(call: Call) -> Iterator[Mistake]:
    if not call.is_floating:
        return
    if call.name in (*_BY_STATISTICS, "batch_norm", "instance_norm", "normalize"):
        yield epsilon(_epsilon(call), lambda value: call.given(eps=max(value, 1e-30)))
    if call.name in _BY_STATISTICS:
        yield from _formulas(call)
    if call.name == "batch_norm" and not call["training"]:
        summary = "the batch's own statistics are used, as in training"
        training = call.given(running_mean=None, running_var=None, training=True)
        yield mistake("training-mode", summary, "Run the port in inference mode.", training)
    if call.name == "group_norm":
        channels, own = call.x.shape[1], call["num_groups"]
        for groups in (n for n in range(1, channels + 1) if channels % n == 0 and n != own):
            how = f"{own} channels to a group, not {own} groups" if groups * own == channels else f"{groups} groups"
            fix = f"Use {own} groups."
            yield mistake("group-count", f"the normalisation has {how}", fix, call.given(num_groups=groups))
        woven = call.instead(_in_strided_groups)
        summary = f"a group holds channels that are {own} apart, and the source's holds adjacent ones"
        yield mistake("group-order", summary, "Split the channels into groups first, and then within them.", woven)
    if call.name == "normalize":
        whole = call.instead(lambda c: c.given(x=c.x.flatten(), dim=0).run().reshape(c.x.shape))
        yield mistake("norm-over-all-axes", "the norm is that of the whole array", "Give it the axis.", whole)
    if call.name in ("var", "std") and len(call.args) < 3:
        unbiased = call.kwargs.get("unbiased", call.kwargs.get("correction", 1))
        rest = {name: value for name, value in call.kwargs.items() if name not in ("unbiased", "correction")}
        other = call.instead(lambda call: call.function(*call.args, **rest, correction=int(not unbiased)))
        yield _divisor(other, bool(unbiased))


def _in_strided_groups(call: Call) -> Any:
    order = torch.arange(call.x.shape[1], device=call.x.device).reshape(-1, call["num_groups"]).T.flatten()
    affine = {name: call[name][order] for name in ("weight", "bias") if call[name] is not None}
    return call.given(x=call.x[:, order], **affine).run()[:, order.argsort()]


def _divisor(make: Call, unbiased: bool) -> Mistake:
    right, wrong = ("n - 1", "n") if unbiased else ("n", "n - 1")
    name = "biased-variance" if unbiased else "unbiased-variance"
    return mistake(
        name, f"the variance is divided by {wrong}, not by {right}", f"Divide by {right}.", make, subtle=True
    )


def _epsilon(call: Call) -> float:
    return float(torch.finfo(call.x.dtype).eps if call["eps"] is None else call["eps"])


def _formulas(call: Call) -> Iterator[Mistake]:
    def using(formula: Callable[[Tensor, float], Tensor]) -> Call:
        return call.instead(lambda call: _normalised(call, formula))

    def centred(x: Tensor) -> Tensor:
        return x if call.name == "rms_norm" else x - x.mean(-1, keepdim=True)

    def scaled(x: Tensor, eps: float, correction: int = 0) -> Tensor:
        return x * torch.rsqrt(x.square().sum(-1, keepdim=True) / (x.shape[-1] - correction) + eps)

    outside = using(lambda x, eps: centred(x) / (centred(x).square().mean(-1, keepdim=True).sqrt() + eps))
    yield mistake("epsilon-outside-root", "the epsilon is added after the root", "Add it to the variance.", outside)
    yield _divisor(using(lambda x, eps: scaled(centred(x), eps, 1)), unbiased=False)
    if call.name == "rms_norm":
        shifted = using(lambda x, eps: scaled(x - x.mean(-1, keepdim=True), eps))
        yield mistake("mean-subtracted", "the mean is subtracted, as in a layer norm", "Use an RMS norm.", shifted)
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
