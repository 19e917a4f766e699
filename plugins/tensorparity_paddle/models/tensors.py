"""Makes Paddle's tensors from arrays, and sends gradients back through them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Callable

import numpy as np
import paddle


def to_native(array: Any, dtype: Any, like: Any) -> Any:
    return paddle.to_tensor(np.array(array, order="C"), place=None if like is None else like.place).astype(dtype)


def wants_gradient(value: Any) -> bool:
    return isinstance(value, paddle.Tensor) and not value.stop_gradient


def gradients(
    call: Callable[[dict[str, Any]], Any],
    tensors: dict[str, Any],
    wanted: Sequence[str],
    weights: Mapping[str, Any],
    upstream: Callable[[Any], list[tuple[Any, Any]]],
) -> tuple[dict[str, Any], dict[str, Any]]:
    trained = {name: weight for name, weight in weights.items() if wants_gradient(weight)}
    leaves = [*(tensors[name] for name in wanted), *trained.values()]
    for leaf in leaves:
        leaf.stop_gradient = False
    with paddle.enable_grad():
        sent = [(output, array) for output, array in upstream(call(tensors)) if wants_gradient(output)]
    if not (sent and leaves):
        return {}, {}
    given = [to_native(array, output.dtype, output) for output, array in sent]
    found = paddle.grad([output for output, _ in sent], leaves, given, allow_unused=True)
    return dict(zip(wanted, found)), dict(zip(trained, found[len(wanted) :]))


def tapped(value: Any, watch: Callable[[Any], Callable[[Any], Any]]) -> Any:
    if not wants_gradient(value) or value.is_leaf:
        return value
    on_gradient = watch(value)

    def hook(gradient: Any) -> Any:
        return None if (array := on_gradient(gradient)) is None else to_native(array, gradient.dtype, gradient)

    value.register_hook(hook)
    return value


@contextlib.contextmanager
def keeping_random_state() -> Iterator[None]:
    before = paddle.get_rng_state()
    try:
        yield
    finally:
        paddle.set_rng_state(before)
