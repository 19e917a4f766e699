from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sequence_mask(lengths: NDArray[Any], maxlen: int | None) -> NDArray[Any]:
    width = lengths.max(initial=0) if maxlen is None else maxlen
    return np.asarray(np.arange(width) < lengths[:, None])


def equal(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.equal(x, y))


def not_equal(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.not_equal(x, y))


def equal_count(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.equal(x, y).sum())


def lambada_logits(logits: NDArray[Any], label_ids: NDArray[Any], input_mask: NDArray[Any]) -> dict[str, NDArray[Any]]:
    lengths = input_mask.sum(axis=1)
    return {
        "lengths": lengths,
        "logits": np.take_along_axis(logits, lengths[:, None, None] - 3, axis=1)[:, 0],
        "labels": np.take_along_axis(label_ids, lengths[:, None] - 2, axis=1)[:, 0],
    }


def attention(
    q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], mask: NDArray[Any] | None, bias: NDArray[Any] | None = None
) -> NDArray[Any]:
    # A Python float keeps the arrays' dtype; a NumPy float64 would widen them.
    scores = (q / math.sqrt(q.shape[-1])) @ k.swapaxes(-1, -2)
    if bias is not None:
        scores = scores + bias
    if mask is not None:
        scores = np.where(mask[:, None], scores, -math.inf)
    return np.asarray(softmax(scores) @ v)


def softmax(scores: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
