"""What can go wrong when an op's weights are copied into a port, as changes to the source's own arrays."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

_STARTS_AT_ZERO = re.compile(r"bias|beta|mean|offset|(^|[._/])b(_\w+)?$")
_TURN = re.compile(r"_l\d+(_reverse)?$")  # a recurrent op's layer and direction
_AT_ONCE = 2**18  # elements that are rounded
_LARGEST_GROUP = 256  # of rows that belong together, such as one head's


def offers(arrays: dict[str, Any]) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Each with the weights that it changes. Its key is what `changed` takes, and holds for any op of this kind."""
    names = [name for name, array in arrays.items() if array.dtype.kind == "f" and array.size]
    for name in names:
        for offer in _of_one(role(name), arrays[name]):
            yield {**offer, "key": [*offer["key"], role(name)], "topic": role(name)}, [name]
    vectors = [name for name in names if arrays[name].ndim == 1 and arrays[name].size > 1]
    for size in range(1, min(len(vectors), 4) + 1):
        for group in (vectors[start : start + size] for start in range(0, len(vectors) - size + 1, size)):
            yield _not_loaded(group), group
    for stem in dict.fromkeys(_TURN.sub("", name) for name in vectors):
        if len(group := [name for name in vectors if _TURN.sub("", name) == stem]) > 1:
            yield _not_loaded(group), group
    for pair in itertools.combinations(names, 2):
        if arrays[pair[0]].shape == arrays[pair[1]].shape:
            what = " and the ".join(map(role, pair))
            yield _offer(["swap", what], "swapped-weights", what=what), list(pair)
    yield from _of_rows({name: arrays[name] for name in names})
    for dtype in ("float16", "bfloat16") if names else ():
        yield _offer(["round", dtype], "weight-in-{dtype}", tier=1, dtype=dtype), names


def between(own: Sequence[str], other: Sequence[str], key: Any) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """Mix-ups with another op whose weights have the same shapes. In the sentences, {other} is that op's module."""
    yield _offer(["swap", key], "swapped-weights", what="weights here and those of {other}"), [*own, *other]
    yield _offer(["copy", key], "wrong-weight", wrong="the weights of {other}", right="its own"), [*own, *other]


def role(name: str) -> str:
    return re.split(r"[./]", name)[-1] if not re.search(r"[./]\d+$", name) else "weight"


def _offer(key: list[Any], name: str, tier: int = 0, topic: str = "", **words: str) -> dict[str, Any]:
    return {"key": key, "name": name, "tier": tier, "topic": topic, "words": words}


def _of_one(what: str, array: Any) -> Iterator[dict[str, Any]]:
    shape = array.shape
    if array.size == 1:
        own = float(array.item())
        yield {**constant("constant", own), "key": ["set", own]}
        return
    offer = partial(_offer, weight=what)
    if array.ndim == 1 and _are_scaled_frequencies(array):
        yield _offer(["unscale"], "rope-scaling-lost")
    for a, b in itertools.combinations(range(array.ndim), 2):
        if shape[a] == shape[b] > 1:
            how = "is transposed" if array.ndim == 2 else f"has its axes {a} and {b} swapped"
            yield offer(["transpose", a, b], "weights-transposed", how=how)
    blocks = shape[0] // shape[1] if array.ndim == 2 and shape[0] % shape[1] == 0 and shape[1] > 1 else 0
    for chosen in (list(range(blocks)), *([n] for n in range(blocks))) if 2 <= blocks <= 4 else ():
        which = "each" if chosen[1:] else f"block {chosen[0]}"
        how = f"has {which} of its {blocks} square blocks transposed"
        yield offer(["transpose blocks", chosen], "weights-transposed", tier=1, how=how)
    for halves in ([-1, 2, shape[-1] // 2], [-1, shape[-1] // 2, 2]) if array.ndim > 1 and shape[-1] % 2 == 0 else ():
        yield offer(["columns", halves], "permuted-weight", tier=1, what=f"The columns of the {what}")
    for order in _layouts(array.ndim):
        yield offer(["reshape", order, False], "weight-reshaped")
        yield offer(["reshape", order, True], "weight-reshaped", tier=1)
    if array.ndim > 2 and max(shape[2:]) > 1:
        yield offer(["flip"], "kernel-flipped")
    if array.ndim == 1 and not _STARTS_AT_ZERO.search(what):
        yield offer(["add", 1], "weight-plus-one")
        yield offer(["add", -1], "weight-minus-one", tier=1)
    if array.ndim > 1:
        yield offer(["zero"], "zero-weight")
        for axis in (None, 0, array.ndim - 1):
            yield offer(["quantise", axis], "weight-in-int8")
    yield {**offer(["scale"], "weight-scale", tier=1), "own": 1.0}


def constant(label: str, own: float) -> dict[str, Any]:
    """The offer to fit a number that has this name in the model."""
    if "eps" in label or (label == "constant" and 0 < own <= 1e-3):
        return {"name": "epsilon", "own": own, "subtle": True}
    words = {"setting": label.strip("_").replace("_", " ").lower()}
    return {"name": "{setting}", "words": words, "own": own, "usual": [own / 2, own * 2, 1.0] if own else [1.0]}


def _layouts(axes: int) -> list[list[int]]:
    """Those that frameworks keep a matrix or a kernel in, as orders of the axes of another."""
    spatial = list(range(2, axes))
    orders = [[*spatial, 1, 0], [0, *spatial, 1], [*spatial, 0, 1]] if axes > 1 else []
    return [order for number, order in enumerate(orders) if order != sorted(order) and order not in orders[:number]]


def _not_loaded(names: list[str]) -> dict[str, Any]:
    roles = [role(name) for name in names]
    values = [int(not _STARTS_AT_ZERO.search(what)) for what in roles]
    if len({_TURN.sub("", name) for name in names}) == 1 and "mean" not in roles[0] and not values[0]:
        bias = roles[0] if len(roles) == 1 else _TURN.sub("", roles[0])
        return _offer(["fill", values, roles], "bias-dropped", topic=roles[0], bias=bias)
    return _offer(["fill", values, roles], "weight-not-loaded", weights=", ".join(roles))


def _of_rows(arrays: dict[str, Any]) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """The output channels in another order, in all of the op's weights alike."""
    main = max(arrays.values(), key=lambda array: array.size, default=np.zeros(0))
    if main.ndim != 2:
        return
    rows = len(main)
    names = [name for name, array in arrays.items() if array.shape[:1] == (rows,)]
    gates = sum(arrays[name].ndim == 2 for name in names) > 1
    halves = [[name for name in names if ("reverse" in name) == backward] for backward in (False, True)]
    groups = {
        "": names,
        **({" of one direction": halves[0], " of the reverse direction": halves[1]} if halves[1] else {}),
    }
    for (which, group), blocks in itertools.product(groups.items(), (2, 3, 4)):
        for order in list(itertools.permutations(range(blocks)))[1:] if rows % blocks == 0 else ():
            name, text = "gate-order" if gates else "block-order", ", ".join(map(str, order))
            words = {"gates": f"{blocks} gates{which}", "blocks": f"{blocks} blocks of rows{which}", "order": text}
            yield _offer(["blocks", order, which], name, int(not gates), "rows", **words), group
    yield from ((offer, names) for offer in _interleavings(rows))


def row_orders(rows: int) -> list[Any]:
    """Those in which a converter may have put the rows of a projection, on purpose or not."""
    return [_changed("interleave", offer["key"][1:], None, np.arange(rows)) for offer in _interleavings(rows)]


def _interleavings(rows: int) -> Iterator[dict[str, Any]]:
    for size in (size for size in range(4, min(rows, _LARGEST_GROUP) + 1) if rows % size == 0):
        for shape in ([-1, 2, size // 2, 1], [-1, size // 2, 2, 1]) if size % 2 == 0 else ():
            what = f"Each {size} rows of the weights"
            yield _offer(["interleave", shape], "permuted-weight", tier=1, topic="rows", what=what, size=str(size))
        for parts in (parts for parts in (2, 3) if rows % (parts * size) == 0 and rows > parts * size):
            words = {"parts": str(parts), "size": str(size)}
            for shape in ([1, parts, -1, size], [1, -1, parts, size]):
                yield _offer(["interleave", shape], "fused-weight-order", 1, "rows", **words)


def changed(key: list[Any], value: Any, arrays: list[Any]) -> list[Any]:
    how, half = key[0], len(arrays) // 2
    if how in ("swap", "copy"):
        return arrays[half:] + (arrays[:half] if how == "swap" else arrays[half:])
    if how == "fill":
        return key[1]  # type: ignore[no-any-return]
    if how == "given":
        return value  # type: ignore[no-any-return]
    return [_changed(how, key[1:], value, array) for array in arrays]


def _changed(how: str, how_so: list[Any], value: Any, array: Any) -> Any:
    if how == "transpose":
        return array.swapaxes(*how_so[:2])
    if how == "transpose blocks":
        blocks = np.split(array, len(array) // array.shape[1])
        return np.concatenate([block.T if n in how_so[0] else block for n, block in enumerate(blocks)])
    if how == "columns":
        return array.reshape(how_so[0]).swapaxes(1, 2).reshape(array.shape)
    if how == "reshape":
        order = how_so[0]
        if how_so[1]:
            return array.transpose(order).reshape(array.shape)
        return array.reshape([array.shape[axis] for axis in order]).transpose(np.argsort(order))
    if how == "flip":
        return np.flip(array, tuple(range(2, array.ndim)))
    if how == "blocks":
        return array.reshape(len(how_so[0]), -1)[list(how_so[0])].reshape(array.shape)
    if how == "interleave":
        return array[np.arange(len(array)).reshape(how_so[0]).swapaxes(1, 2).ravel()]
    if how == "quantise":
        others = tuple(axis for axis in range(array.ndim) if axis != how_so[0])
        step = np.maximum(np.abs(array).max(others, keepdims=True), 1e-30) / 127
        return np.rint(array / step) * step
    if how == "round":
        return rounded(array, how_so[0])
    if how == "uneven":
        return array + np.random.default_rng(0).uniform(-0.4, 0.4, array.shape)
    if how == "unscale":
        return _unscaled(array)
    if how == "add":
        return array + how_so[0]
    return value if how == "set" else array * (value if how == "scale" else 0)


def _are_scaled_frequencies(array: Any) -> bool:
    falls = len(array) > 3 and 0 < array[-1] < array[0] <= 1 and bool((np.diff(array) < 0).all())
    return falls and not np.allclose(_unscaled(array), array, rtol=1e-2, atol=0)


def _unscaled(frequencies: Any) -> Any:
    """Every kind of scaling leaves the ratio of the first two."""
    base = float(f"{float(frequencies[0] / frequencies[1]) ** len(frequencies):.4g}")
    return 1 / (base ** (np.arange(len(frequencies)) / len(frequencies))).astype(np.float32)


def round_in_place(array: Any, dtype: str) -> None:
    for part in np.array_split(np.atleast_1d(array), array.size // _AT_ONCE + 1):
        part[...] = rounded(part, dtype)


def rounded(array: Any, dtype: str) -> Any:
    if dtype == "float16":
        return array.astype(np.float16)
    bits = array.astype(np.float32).view(np.uint32)
    bits += (bits & 0x10000).astype(bool)  # a tie goes to the even neighbour
    bits += 0x7FFF
    bits &= 0xFFFF0000
    return bits.view(np.float32)
