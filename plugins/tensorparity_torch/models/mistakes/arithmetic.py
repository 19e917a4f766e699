"""The mistakes that any step can have: another constant, a lost term, a factor, or fewer bits."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .call import Call, OpMistake, fitted, mistake

_PRODUCTS = ("linear", "matmul", "bmm", "mm", "addmm", "einsum", "conv1d", "conv2d", "conv3d")
_SUMS, _FACTORS = ("add", "radd", "iadd", "sub", "rsub"), ("mul", "rmul", "imul", "div", "truediv", "itruediv")
_WITH_CONSTANTS = (*_SUMS, *_FACTORS, "pow", "rpow", "rdiv", "clamp", "clip", "clamp_min", "clamp_max", "masked_fill")
_COMPUTING = (
    *_PRODUCTS, *_WITH_CONSTANTS, "softmax", "log_softmax", "layer_norm", "rms_norm", "group_norm", "batch_norm",
    "instance_norm", "normalize", "scaled_dot_product_attention", "embedding", "mean", "sum", "exp", "log", "sqrt",
    "rsqrt", "neg", "abs", "sin", "cos", "tanh", "sigmoid", "gelu", "silu", "roll", "flip",
)  # fmt: skip
_ORDERED = (
    "sub", "rsub", "isub", "subtract", "div", "rdiv", "truediv", "rtruediv", "itruediv", "divide", "true_divide",
    "floordiv", "floor_divide", "mod", "remainder", "fmod", "pow", "rpow", "atan2", "arctan2", "lerp", "xlogy",
    "lt", "le", "gt", "ge", "cross", "linalg_cross", "kl_div", "complex", "polar",
)  # fmt: skip


def mistakes(call: Call) -> Iterator[OpMistake]:
    yield from _swaps(call)
    if call.name == "dropout" and call["p"] and not call["training"]:
        yield mistake("dropout-scale", call.then(lambda y: y * (1 - call["p"])))
    if call.name in _WITH_CONSTANTS:
        yield from _constants(call)
    if call.name not in _COMPUTING or not (call.is_floating or call.name in ("embedding", "einsum")):
        return
    if call.name in ("sin", "cos"):
        other = call.instead(lambda c: c.x.cos() if c.name == "sin" else c.x.sin())
        yield mistake("sine-and-cosine-swapped", other)
    yield from _terms(call)
    yield from _fewer_bits(call)
    if call.name in (*_PRODUCTS, "add", "iadd", "batch_norm", "layer_norm", "group_norm"):
        yield mistake("activation-added", call.then(torch.relu), tier=1, op=call.name)
    times = lambda value: call.then(lambda y: y * value)  # noqa: E731
    yield fitted(
        "scale", times, 1.0, (0.5, 2.0), tier=1, topic="scale", what=f"factor on the result of the {call.name}"
    )


def _swaps(call: Call) -> Iterator[OpMistake]:
    """Operands in each other's place, in an op that does not commute."""

    def swap(op: str, compute: Callable[[Call], Any]) -> OpMistake:
        undoes = {"name": "operands-swapped", "words": {"op": op}}
        return mistake("operands-swapped", call.instead(compute), op=op, undoes=undoes)

    def exchanged(c: Call, first: int) -> Any:
        a, b = c.args[first : first + 2]
        return c.at(first, b).at(first + 1, a).run()

    def elementwise(c: Call) -> Any:
        dtype, device = torch.result_type(*c.args[:2]), next(a.device for a in c.args if isinstance(a, Tensor))
        a, b = torch.broadcast_tensors(*(torch.as_tensor(a, dtype=dtype, device=device) for a in c.args[:2]))
        return c.at(0, b.clone()).at(1, a).run()  # it may work in place

    name, shapes = call.name, [getattr(value, "shape", None) for value in call.args]
    if name in _ORDERED and len(shapes) > 1:
        yield swap("subtraction" if "sub" in name else "division" if "div" in name else name, elementwise)
    elif len(shapes) == 3 and (name == "where" or (name == "einsum" and shapes[1] == shapes[2])):
        yield swap(name, partial(exchanged, first=1))
    elif name == "outer" and shapes[1:] == shapes[:1]:
        yield swap(name, partial(exchanged, first=0))
    elif name == "scaled_dot_product_attention" and len(shapes) > 2:
        for first, which in enumerate(["queries and keys", "keys and values"]):
            if shapes[first] == shapes[first + 1]:
                yield swap(f"attention, its {which},", partial(exchanged, first=first))
    elif name in ("matmul", "bmm", "mm") and len(shapes) == 2:
        a, b = call.args
        if a.ndim > 1 and a.shape[-2:] == b.shape[-2:]:
            yield swap(name, partial(exchanged, first=0))
        if a.ndim > 1 and a.shape[-2:] == b.shape[:-3:-1]:
            yield swap(f"{name}, a and b in a bᵀ,", lambda c: c.run().mT.contiguous())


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
            yield fitted("epsilon", make, number, subtle=True)
        elif call.name in _FACTORS and number:
            what = "divisor" if "div" in call.name else "factor"
            yield fitted("scale", make, number, (1.0, number * number, 2 * number), topic="scale", what=what)
        elif call.name == "rpow" and number >= 100:
            yield fitted("rope-base", make, number, logarithmic=True, subtle=True)
        elif call.name != "pow" or number != 2:
            yield fitted(
                "constant", make, number, (0.0, 2 * number or 1.0), tier=1, what=f"constant of the {call.name}"
            )


def _terms(call: Call) -> Iterator[OpMistake]:
    tensors = [value for value in call.args[:2] if isinstance(value, Tensor)]
    if len(tensors) == 2 and call.name in (*_SUMS, *_FACTORS):
        shape = torch.broadcast_shapes(*(tensor.shape for tensor in tensors))
        for kept, lost in ((0, 1), (1, 0)):
            name = _term(call, tensors[lost], shape)
            alone = call.instead(lambda c, kept=kept: c.args[kept].expand(shape).clone())  # type: ignore[misc]
            words = {"op": call.name, "which": ["first", "second"][lost], "use": "zero what it hides"}
            yield mistake(name, alone, tier=int(name == "term-dropped"), **words)
    elif call.is_floating and call.name not in _PRODUCTS:
        yield mistake("step-dropped", call.instead(lambda c: c.x.clone()), tier=1, op=call.name)


def _term(call: Call, lost: Tensor, shape: Any) -> str:
    if call.name in _FACTORS:
        is_mask = lost.numel() > 1 and bool(((lost == 0) | (lost == 1)).all())
        return "mask-ignored" if is_mask else "term-dropped"
    return "residual-dropped" if lost.shape == shape else "term-dropped"


def _fewer_bits(call: Call) -> Iterator[OpMistake]:
    def rounded(value: Any, dtype: Any) -> Any:
        return tree_map_only(Tensor, lambda t: _rounded(t, dtype) if t.is_floating_point() else t, value)

    def inputs(dtype: Any) -> Call:
        return call.instead(lambda c: c.function(*rounded(c.args, dtype), **rounded(c.kwargs, dtype)))

    for name in ("float16", "bfloat16"):
        dtype = getattr(torch, name)
        after = lambda y, dtype=dtype: rounded(y, dtype)  # noqa: E731
        narrow = partial(mistake, "step-in-{dtype}", tier=1, topic="bits", dtype=name, op=call.name)
        yield narrow(inputs(dtype).then(after), how="is computed in")
        yield narrow(call.then(after), how="has its result rounded to")
    if call.name in _PRODUCTS:
        yield mistake("tf32", inputs("tf32"), tier=1, topic="bits", proof="")


def _rounded(tensor: Tensor, dtype: Any) -> Tensor:
    if dtype != "tf32":
        return tensor.to(dtype).to(tensor.dtype)
    return ((tensor.float().contiguous().view(torch.int32) + 0x1000) & -0x2000).view(torch.float32).to(tensor.dtype)
