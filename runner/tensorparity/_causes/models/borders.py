"""Mistakes around a model: in how a port prepares its inputs, and in what it does to its outputs."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity._oracles.models.padding import masks
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.process.model import Arrays, Offer, Spot
from tensorparity_core import catalogue
from tensorparity_core.array_files import Array

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # of ImageNet


def offers(inputs: Arrays, outputs: Arrays) -> list[Offer]:
    found = [offer for name, array in inputs.items() for offer in _of_input(name, array, name in masks(inputs))]
    found += [offer for name, array in outputs.items() if array.dtype.kind == "f" for offer in _of_output(name, array)]
    return [*found, *_swaps("input", inputs), *_swaps("output", outputs)]


def _offer(
    kind: str, of: str, name: str, change: Callable[..., Any], own: float | None = None, tier: int = 0, **words: Any
) -> Offer:
    """`change` gets the array, and the fitted number if there is one."""

    def handle(arrays: Arrays, value: float | None) -> Arrays:
        with np.errstate(all="ignore"):
            changed = change(arrays[of]) if value is None else change(arrays[of], value)
            return {**arrays, of: np.array(changed, arrays[of].dtype, order="C")}

    words[kind] = of
    topic = f"{of} {catalogue.entry(name, **words).name}"
    return Offer(kind, f"{name} {words}", name, [Spot("", "", handle)], words, topic=topic, own=own, tier=tier)


def _of_input(of: str, array: Array, is_mask: bool) -> Iterator[Offer]:
    offer = partial(_offer, "input", of)
    if is_mask:
        blank = np.zeros_like if "padding" in of else np.ones_like
        yield offer("mask-ignored", blank, mask=f"input {of}", use="hide the padding in every layer that needs it")
        yield offer("mask-inverted", np.logical_not, mask=f"input {of}")
    elif array.dtype.kind in "iu" and array.ndim < 3:
        name = "positions-shifted" if "position" in of else "ids-shifted"
        for shift in (1, -1):
            yield offer(name, lambda a, s=shift: np.maximum(a + s, 0), by=shift, where=f" in the input {of}")
        yield offer("input-ignored", np.zeros_like)
    elif array.dtype.kind in "fu" and not is_structural(of):
        yield from _of_image(array, offer) if array.ndim > 2 else ()
        yield offer("input-scale", lambda a, value: a * value, own=1.0, how="multiplied by {value}")
        yield offer("input-offset", lambda a, value: a + value, own=0.0, tier=1)
        yield offer("input-scale", lambda a: 2 * a - 1, how="mapped from [0, 1] to [-1, 1]")
        yield offer("input-scale", lambda a: a / 127.5 - 1, how="mapped from [0, 255] to [-1, 1]")


def _of_image(array: Array, offer: Callable[..., Offer]) -> Iterator[Offer]:
    for move in ((1, -1), (-1, 1)):
        where = "last" if move[0] == 1 else "first"
        how = f"has its channels moved {where}, and is then reshaped"
        yield offer("input-layout", lambda a, m=move: np.moveaxis(a, *m).reshape(a.shape), how=how)
        back = lambda a, m=move: np.moveaxis(a.reshape(np.moveaxis(a, *m).shape), *m[::-1])  # noqa: E731
        yield offer("input-layout", back, how=f"is reshaped where its channels had to be moved {where}")
    for a, b in itertools.combinations(range(1, array.ndim), 2):
        if array.shape[a] == array.shape[b] > 1:
            yield offer("input-layout", lambda x, a=a, b=b: x.swapaxes(a, b), how=f"has its axes {a} and {b} swapped")
    for axis in [axis for axis in (1, array.ndim - 1) if array.shape[axis] == 3][:1]:
        yield offer("channel-order", lambda a, n=axis: np.flip(a, n))
        mean, deviation = (values.reshape(-1, *[1] * (array.ndim - axis - 1)) for values in (_MEAN, _DEVIATION))
        yield offer("input-normalisation", lambda a, m=mean, d=deviation: (a - m) / d, how="normalised")
        yield offer("input-normalisation", lambda a, m=mean, d=deviation: a * d + m, how="not normalised")


def _of_output(of: str, array: Array) -> Iterator[Offer]:
    def log_softmax(a: Array) -> Array:
        return np.asarray(a - np.logaddexp.reduce(a, axis=-1, keepdims=True))

    extras: dict[str, Callable[[Array], Any]] = {
        "softmax": lambda a: np.exp(log_softmax(a)),
        "log softmax": log_softmax,
        "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
        "l2 normalisation": lambda a: a / np.linalg.norm(a, axis=-1, keepdims=True),
    }
    for name, extra in extras.items() if array.ndim else ():
        yield _offer("output", of, "{step}-added", extra, step=name)
    yield _offer("output", of, "scale", lambda a, value: a * value, own=1.0, tier=1, what=f"factor on the result {of}")


def _swaps(kind: str, arrays: Arrays) -> Iterator[Offer]:
    for a, b in itertools.islice(itertools.combinations(arrays, 2), 28):
        if (arrays[a].shape, arrays[a].dtype) == (arrays[b].shape, arrays[b].dtype):
            spot = Spot("", "", lambda given, _, a=a, b=b: {**given, a: given[b], b: given[a]})
            yield Offer(kind, f"{a} {b}", "{kind}s-swapped", [spot], {"kind": kind, "first": a, "second": b})
