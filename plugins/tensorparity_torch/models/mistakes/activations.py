"""One activation in place of another, whether the source calls it or spells it out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor
from torch.nn import functional

from .call import Call, OpMistake, fitted, mistake

_GELUS = {"erf-gelu": "the exact GELU", "tanh-gelu": "GELU's tanh form", "sigmoid-gelu": "GELU's sigmoid form"}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "erf-gelu": functional.gelu,
    "tanh-gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "sigmoid-gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "relu": torch.relu,
    "relu6": functional.relu6,
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "elu": functional.elu,
    "selu": functional.selu,
    "mish": functional.mish,
    "softplus": functional.softplus,
    "hard-swish": functional.hardswish,
    "hard-sigmoid": functional.hardsigmoid,
    "steep-hard-sigmoid": lambda x: (0.2 * x + 0.5).clamp(0, 1),
    "squared-relu": lambda x: torch.relu(x) ** 2,
}
_BY_FUNCTION = {
    "hardswish": "hard-swish",
    "hardsigmoid": "hard-sigmoid",
    "hardtanh": "relu6",
    "leaky_relu": "leaky-relu",
}


def mistakes(call: Call) -> Iterator[OpMistake]:
    if not call.is_floating:
        return
    own = _BY_FUNCTION.get(call.name, call.name if call.name in _ACTIVATIONS else None)
    if call.name == "gelu":
        own = "tanh-gelu" if call.kwargs.get("approximate") == "tanh" else "erf-gelu"
    if own:
        yield from _others(call, own, lambda call: call.x)
    elif call.name == "mul" and call.entered is not None and (own := _spelt_out(call)):
        yield from _others(call, own, lambda call: call.entered)


def _spelt_out(call: Call) -> str | None:
    """The activation of the module's input that this last product of it gives."""
    entered, result = call.entered, call.run() if call.result is None else call.result
    if entered is None or result.shape != entered.shape or result.dtype != entered.dtype:
        return None
    x, y = entered.flatten()[:512], result.flatten()[:512]
    gaps = {name: float((function(x) - y).abs().max()) for name, function in _ACTIVATIONS.items()}
    nearest = min(gaps, key=gaps.__getitem__)
    return nearest if gaps[nearest] < 1e-5 * float(y.abs().max()) else None


def _others(call: Call, own: str, before: Callable[[Call], Any]) -> Iterator[OpMistake]:
    def using(function: Callable[[Tensor], Tensor]) -> Call:
        return call.instead(lambda call: function(before(call)))

    right = _GELUS.get(own, own.replace("-", " "))
    other = partial(mistake, topic="activation", setting="activation", right=right)
    for name, function in _ACTIVATIONS.items():
        if name != own and name in _GELUS and own in _GELUS:
            yield other(name, using(function), subtle=True)
        elif name != own:
            what = _GELUS.get(name, name.replace("-", " "))
            yield other("{choice}-{setting}", using(function), choice=name.removeprefix("erf-"), what=what)
    yield other("{choice}-{setting}", using(torch.clone), choice="missing", what="left out")
    if own in ("relu", "leaky-relu"):
        slope = call["negative_slope"] if own == "leaky-relu" else 0.0
        leaky = lambda value: using(lambda x: functional.leaky_relu(x, value))  # noqa: E731
        yield fitted("activation-slope", leaky, slope, topic="activation")
