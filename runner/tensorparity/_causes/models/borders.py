"""Mistakes around a model: in how a port prepares its inputs, and in what it does to its outputs."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorparity._oracles.models.padding import masks
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.process.model import Arrays, Offer, Spot
from tensorparity_core.array_files import Array

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # of ImageNet
_PREPARE = "Prepare the input as the source does, and only once."


def offers(inputs: Arrays, outputs: Arrays) -> list[Offer]:
    found = [offer for name, array in inputs.items() for offer in _of_input(name, array, name in masks(inputs))]
    found += [offer for name, array in outputs.items() if array.dtype.kind == "f" for offer in _of_output(name, array)]
    return [*found, *_swaps("input", inputs), *_swaps("output", outputs)]


def _offer(kind: str, of: str, name: str, summary: str, fix: str, change: Callable[..., Any], **more: Any) -> Offer:
    """`change` gets the array, and the fitted number if there is one."""

    def handle(arrays: Arrays, value: float | None) -> Arrays:
        with np.errstate(all="ignore"):
            changed = change(arrays[of]) if value is None else change(arrays[of], value)
            return {**arrays, of: np.array(changed, arrays[of].dtype, order="C")}

    return Offer(kind, f"{of} {summary}", name, summary, fix, [Spot("", "", handle)], topic=f"{of} {name}", **more)


def _of_input(of: str, array: Array, is_mask: bool) -> Iterator[Offer]:
    def offer(name: str, what: str, fix: str, change: Callable[..., Any], **more: Any) -> Offer:
        return _offer("input", of, name, f"the input {of} {what}", fix, change, **more)

    if is_mask:
        blank = np.zeros_like if "padding" in of else np.ones_like
        yield offer("mask-dropped", "is ignored", "Pass it on to every layer that needs it.", blank)
        yield offer("mask-inverted", "is inverted", "Check whether 1 means hidden or visible.", np.logical_not)
    elif array.dtype.kind in "iu" and array.ndim < 3:
        name = "positions-shifted" if "position" in of else "ids-shifted"
        for shift in (1, -1):
            yield offer(
                name, f"is off by {shift}", "Count as the source does.", lambda a, s=shift: np.maximum(a + s, 0)
            )
        yield offer("input-ignored", "is ignored, as if it were zero", "Pass it on.", np.zeros_like)
    elif array.dtype.kind in "fu" and not is_structural(of):
        yield from _of_image(array, offer) if array.ndim > 2 else ()
        factor = {"own": 1.0, "usual": [1 / 255, 255.0]}
        yield offer("input-scale", "is multiplied by {value}", _PREPARE, lambda a, value: a * value, **factor)
        offset = {"own": 0.0, "usual": [-0.5], "tier": 1}
        yield offer("input-offset", "has {value} added to it", _PREPARE, lambda a, value: a + value, **offset)
        yield offer("input-scale", "is mapped from [0, 1] to [-1, 1]", _PREPARE, lambda a: 2 * a - 1)
        yield offer("input-scale", "is mapped from [0, 255] to [-1, 1]", _PREPARE, lambda a: a / 127.5 - 1)


def _of_image(array: Array, offer: Callable[..., Offer]) -> Iterator[Offer]:
    fix = "Transpose it into the port's layout. A reshape keeps the order, and so is not enough."
    for move in ((1, -1), (-1, 1)):
        what = "is reshaped where its channels had to be moved"
        yield offer("input-layout", what, fix, lambda a, m=move: np.moveaxis(a, *m).reshape(a.shape))
        back = lambda a, m=move: np.moveaxis(a.reshape(np.moveaxis(a, *m).shape), *m[::-1])  # noqa: E731
        yield offer("input-layout", f"{what} {'last' if move[0] == 1 else 'first'}", fix, back)
    for a, b in itertools.combinations(range(1, array.ndim), 2):
        if array.shape[a] == array.shape[b] > 1:
            yield offer("input-layout", f"has its axes {a} and {b} swapped", fix, lambda x, a=a, b=b: x.swapaxes(a, b))
    for axis in [axis for axis in (1, array.ndim - 1) if array.shape[axis] == 3][:1]:
        fix = "Give it the channels in the source's order. OpenCV reads BGR."
        yield offer("channel-order", "has its channels reversed, as BGR for RGB", fix, lambda a, n=axis: np.flip(a, n))
        mean, deviation = (values.reshape(-1, *[1] * (array.ndim - axis - 1)) for values in (_MEAN, _DEVIATION))
        what = "normalised by ImageNet's mean and deviation"
        yield offer("input-normalisation", f"is {what}", _PREPARE, lambda a, m=mean, d=deviation: (a - m) / d)
        yield offer("input-normalisation", f"is not {what}", _PREPARE, lambda a, m=mean, d=deviation: a * d + m)


def _of_output(of: str, array: Array) -> Iterator[Offer]:
    def log_softmax(a: Array) -> Array:
        return np.asarray(a - np.logaddexp.reduce(a, axis=-1, keepdims=True))

    extras: dict[str, Callable[[Array], Any]] = {
        "softmax": lambda a: np.exp(log_softmax(a)),
        "log-softmax": log_softmax,
        "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
        "l2-normalisation": lambda a: a / np.linalg.norm(a, axis=-1, keepdims=True),
    }
    for name, extra in extras.items() if array.ndim else ():
        summary = f"the port ends with a {name.replace('-', ' ')} of {of}, which the source lacks"
        yield _offer("output", of, f"{name}-added", summary, "Remove it, or add it to the source.", extra)
    summary, factor = f"the result {of} is multiplied by {{value}}", {"own": 1.0, "usual": [2.0], "tier": 1}
    yield _offer("output", of, "scale", summary, "Remove that factor.", lambda a, value: a * value, **factor)


def _swaps(kind: str, arrays: Arrays) -> Iterator[Offer]:
    for a, b in itertools.islice(itertools.combinations(arrays, 2), 28):
        if (arrays[a].shape, arrays[a].dtype) == (arrays[b].shape, arrays[b].dtype):
            spot = Spot("", "", lambda given, _, a=a, b=b: {**given, a: given[b], b: given[a]})
            summary, fix = f"the {kind}s {a} and {b} are swapped", "Give them the source's names, or its order."
            yield Offer(kind, summary, f"{kind}s-swapped", summary, fix, [spot])
