"""Mistakes in normalisations and in the statistics that they are made of."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn import functional

from .call import Call, OpMistake, fitted, mistake

_BY_STATISTICS = ("layer_norm", "rms_norm", "group_norm")


def mistakes(call: Call) -> Iterator[OpMistake]:
    if not call.is_floating:
        return
    if call.name in (*_BY_STATISTICS, "batch_norm", "instance_norm", "normalize"):
        yield fitted("epsilon", lambda value: call.given(eps=max(value, 1e-30)), _epsilon(call), subtle=True)
    if call.name in _BY_STATISTICS:
        yield from _formulas(call)
    if call.name == "batch_norm":
        yield from _batch(call)
    if call.name == "group_norm":
        channels, own = call.x.shape[1], call["num_groups"]
        for groups in (n for n in range(1, channels + 1) if channels % n == 0 and n != own):
            how = f"{own} channels to a group, not {own} groups" if groups * own == channels else f"{groups} groups"
            yield mistake("group-count", call.given(num_groups=groups), how=how, right=own)
        yield mistake("groups-interleaved", call.instead(_in_strided_groups))
        yield from _other_statistics(call)
    if call.name == "normalize":
        whole = call.instead(lambda c: c.given(x=c.x.flatten(), dim=0).run().reshape(c.x.shape))
        yield mistake("{part}-over-all-axes", whole, part="norm", right=f"axis {call['dim']}")
    if call.name in ("var", "std") and len(call.args) < 3:
        unbiased = call.kwargs.get("unbiased", call.kwargs.get("correction", 1))
        rest = {name: value for name, value in call.kwargs.items() if name not in ("unbiased", "correction")}
        other = call.instead(lambda call: call.function(*call.args, **rest, correction=int(not unbiased)))
        yield mistake("biased-variance" if unbiased else "unbiased-variance", other, subtle=True)


def _batch(call: Call) -> Iterator[OpMistake]:
    axes = (0, *range(2, call.x.ndim))
    if call["training"]:
        mean, variance = call.x.mean(axes), call.x.var(axes, correction=0)
        fresh = call.given(running_mean=0 * mean, running_var=torch.ones_like(mean), training=False)
        yield mistake("fresh-running-statistics", fresh)
        unbiased = call.given(running_mean=mean, running_var=call.x.var(axes), training=False)
        yield mistake("unbiased-variance", unbiased, subtle=True)
    else:
        mean, variance = call["running_mean"], call["running_var"]
        yield mistake("training-mode", call.given(running_mean=None, running_var=None, training=True))
        yield mistake("variance-read-as-deviation", call.given(running_var=variance**2))
    widened = (variance.sqrt() + call["eps"]) ** 2 - call["eps"]
    yield mistake("epsilon-outside-root", call.given(running_mean=mean, running_var=widened, training=False))
    if call.x.ndim > 2:
        alone = call.instead(lambda c: functional.instance_norm(c.x, weight=c["weight"], bias=c["bias"], eps=c["eps"]))
        yield mistake("statistics-of-each-example", alone)


def _other_statistics(call: Call) -> Iterator[OpMistake]:
    """Of a group normalisation, whose axes are here the batch, the group, its channels and the pixels."""

    def over(axes: tuple[int, ...], call: Call) -> Tensor:
        parts = call.x.reshape(len(call.x), call["num_groups"], call.x.shape[1] // call["num_groups"], -1)
        variance, mean = torch.var_mean(parts, axes, correction=0, keepdim=True)
        return _normalised(
            call.given(x=((parts - mean) * (variance + call["eps"]).rsqrt()).reshape(call.x.shape)), lambda x, _: x
        )

    yield mistake("statistics-over-batch", call.instead(partial(over, (0, 2, 3))))
    yield mistake("statistics-of-each-pixel", call.instead(partial(over, (2,))))


def _in_strided_groups(call: Call) -> Any:
    order = torch.arange(call.x.shape[1], device=call.x.device).reshape(-1, call["num_groups"]).T.flatten()
    affine = {name: call[name][order] for name in ("weight", "bias") if call[name] is not None}
    return call.given(x=call.x[:, order], **affine).run()[:, order.argsort()]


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
    yield mistake("epsilon-outside-root", outside)
    yield mistake("unbiased-variance", using(lambda x, eps: scaled(centred(x), eps, 1)), subtle=True)
    if call.name == "rms_norm":
        yield mistake("mean-subtracted", using(lambda x, eps: scaled(x - x.mean(-1, keepdim=True), eps)))
        spread = using(lambda x, eps: x * torch.rsqrt(x.var(-1, correction=0, keepdim=True) + eps))
        yield mistake("variance-for-mean-square", spread)
        summed = using(lambda x, eps: x * torch.rsqrt(x.square().sum(-1, keepdim=True) + eps))
        yield mistake("squares-not-averaged", summed)
    else:
        yield mistake("mean-not-subtracted", using(scaled))
    narrow = using(lambda x, eps: centred(x) * torch.rsqrt(centred(x).half().square().to(x).mean(-1, True) + eps))
    yield mistake("{part}-in-{dtype}", narrow, tier=1, part="squares", dtype="float16", wide="float32")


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
