"""The mistakes that any step can have: another constant, a lost term, a factor, or fewer bits."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .call import Call, OpMistake, epsilon, fitted, mistake

_PRODUCTS = ("linear", "matmul", "bmm", "mm", "addmm", "einsum", "conv1d", "conv2d", "conv3d")
_SUMS, _FACTORS = ("add", "radd", "iadd", "sub", "rsub"), ("mul", "rmul", "imul", "div", "truediv", "itruediv")
_WITH_CONSTANTS = (*_SUMS, *_FACTORS, "pow", "rpow", "rdiv", "clamp", "clip", "clamp_min", "clamp_max", "masked_fill")
_COMPUTING = (
    *_PRODUCTS, *_WITH_CONSTANTS, "softmax", "log_softmax", "layer_norm", "rms_norm", "group_norm", "batch_norm",
    "instance_norm", "normalize", "scaled_dot_product_attention", "embedding", "mean", "sum", "exp", "log", "sqrt",
    "rsqrt", "neg", "abs", "sin", "cos", "tanh", "sigmoid", "gelu", "silu", "roll", "flip",
)  # fmt: skip


def mistakes(call: Call) -> Iterator[OpMistake]:
    if call.name == "dropout" and call["p"] and not call["training"]:
        summary = "dropout multiplies by 1 - p at inference"
        fix = "Make dropout do nothing at inference, as Paddle's mode upscale_in_train does."
        yield mistake("dropout-scale", summary, fix, call.then(lambda y: y * (1 - call["p"])))
    if call.name in _WITH_CONSTANTS:
        yield from _constants(call)
    if call.name not in _COMPUTING or not (call.is_floating or call.name in ("embedding", "einsum")):
        return
    if call.name in ("sin", "cos"):
        other = call.instead(lambda c: c.x.cos() if c.name == "sin" else c.x.sin())
        yield mistake("sine-and-cosine-swapped", "sine and cosine are swapped", "Swap them back.", other)
    yield from _terms(call)
    yield from _fewer_bits(call)
    if call.name in (*_PRODUCTS, "add", "iadd", "batch_norm", "layer_norm", "group_norm"):
        summary = f"a ReLU follows the {call.name}"
        yield mistake("activation-added", summary, "Remove it, or move it.", call.then(torch.relu), tier=1)
    summary = f"the result of the {call.name} is multiplied by {{value}}"
    times = lambda value: call.then(lambda y: y * value)  # noqa: E731
    yield mistake("scale", summary, "Remove that factor.", times, own=1.0, usual=[0.5, 2.0], tier=1, topic="scale")


def _constants(call: Call) -> Iterator[OpMistake]:
    numbers: dict[Any, Any] = {**dict(enumerate(call.args)), **call.kwargs}
    for place, number in numbers.items():
        if isinstance(number, bool) or not isinstance(number, (int, float)) or not abs(number) < 1e30:
            continue
        if not (call.is_floating or isinstance(number, float)):
            continue

        def make(value: float, place: Any = place) -> Call:
            return call.at(place, value) if isinstance(place, int) else call.given(**{place: value})

        if call.name in (*_SUMS, "clamp", "clamp_min") and 0 < number <= 1e-3:
            yield epsilon(number, make)
        elif call.name in _FACTORS and number:
            what = "divisor" if "div" in call.name else "factor"
            yield fitted("scale", what, number, (1.0, number * number, 2 * number), make, topic="scale")
        elif call.name == "rpow" and number >= 100:
            usual = 1e4, 1e5, 1e6
            yield fitted("rope-base", "base of the frequencies", number, usual, make, logarithmic=True, subtle=True)
        elif call.name != "pow" or number != 2:
            yield fitted("constant", f"constant of the {call.name}", number, (0.0, 2 * number or 1.0), make, tier=1)


def _terms(call: Call) -> Iterator[OpMistake]:
    tensors = [value for value in call.args[:2] if isinstance(value, Tensor)]
    if len(tensors) == 2 and call.name in (*_SUMS, *_FACTORS):
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
        for kept, lost in ((0, 1), (1, 0)):
            name, what = _term(call, tensors[lost], shape)
            alone = call.instead(lambda c, kept=kept: c.args[kept].expand(shape).clone())  # type: ignore[misc]
            summary = f"{what} is left out of the {call.name}: its {['first', 'second'][lost]} operand"
            yield mistake(name, summary, "Put it back.", alone, tier=int(name == "term-dropped"))
    elif call.is_floating and call.name not in _PRODUCTS:
        skipped = call.instead(lambda c: c.x.clone())
        yield mistake("step-dropped", f"the {call.name} is left out", "Put it back.", skipped, tier=1)


def _term(call: Call, lost: Tensor, shape: Any) -> tuple[str, str]:
    if call.name in _FACTORS:
        is_mask = lost.numel() > 1 and bool(((lost == 0) | (lost == 1)).all())
        return ("mask-dropped", "the mask") if is_mask else ("term-dropped", "a factor")
    return ("residual-dropped", "a branch") if lost.shape == shape else ("term-dropped", "a term")


def _fewer_bits(call: Call) -> Iterator[OpMistake]:
    def rounded(value: Any, dtype: Any) -> Any:
        return tree_map_only(Tensor, lambda t: _rounded(t, dtype) if t.is_floating_point() else t, value)

    def inputs(dtype: Any) -> Call:
        return call.instead(lambda c: c.function(*rounded(c.args, dtype), **rounded(c.kwargs, dtype)))

    for name in ("float16", "bfloat16"):
        dtype, fix = getattr(torch, name), "Keep that step in float32."
        after = lambda y, dtype=dtype: rounded(y, dtype)  # noqa: E731
        summary = f"the {call.name} is computed in {name}"
        yield mistake(f"step-in-{name}", summary, fix, inputs(dtype).then(after), tier=1, topic="bits")
        summary = f"the result of the {call.name} is rounded to {name}"
        yield mistake(f"step-in-{name}", summary, fix, call.then(after), tier=1, topic="bits")
    if call.name in _PRODUCTS:
        summary, fix = "the products are taken in TF32", "Turn TF32 off, or accept it with --min-snr."
        yield mistake("tf32", summary, fix, inputs("tf32"), tier=1, topic="bits")


def _rounded(tensor: Tensor, dtype: Any) -> Tensor:
    if dtype != "tf32":
        return tensor.to(dtype).to(tensor.dtype)
    return ((tensor.float().contiguous().view(torch.int32) + 0x1000) & -0x2000).view(torch.float32).to(tensor.dtype)
