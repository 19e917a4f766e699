"""A correct port that rounds as differently from the numpy backend as it can. The judge must pass it.

It adds terms one by one, last first, in the case's own dtype; derives sigmoid and tanh from each other; blends the
GRU's state in another form; and computes softmax online, in base 2, under an additive mask.
"""

import math

import numpy as np


def _total(terms):
    """Over the last axis."""
    return np.add.accumulate(terms[..., ::-1], axis=-1)[..., -1]


def _linear(x, weight, bias):
    return bias + _total(x[..., None, :] * weight)


def _sigmoid(x):
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _tanh(x):
    with np.errstate(over="ignore"):
        return 2 / (1 + np.exp(-2 * x)) - 1


def gru_cell(x, h, w_ih, w_hh, b_ih, b_hh):
    size = h.shape[-1]
    both = _linear(np.hstack([x, h]), np.hstack([w_ih, w_hh])[: 2 * size], (b_ih + b_hh)[: 2 * size])
    r, z = np.split(_sigmoid(both), 2, axis=-1)
    n = _tanh(_linear(x, w_ih[2 * size :], b_ih[2 * size :]) + r * _linear(h, w_hh[2 * size :], b_hh[2 * size :]))
    return n + z * (h - n)


def gru(x, h0, lengths, w_ih, w_hh, b_ih, b_hh, direction, time_major):
    x = x.swapaxes(0, 1) if time_major else x
    batch, steps, _ = x.shape
    h = np.zeros((len(w_hh), batch, w_hh.shape[-1]), x.dtype) if h0 is None else h0.copy()
    y = np.zeros((len(w_hh), batch, steps, h.shape[-1]), x.dtype)
    for d, row in np.ndindex(h.shape[:2]):
        order = range(steps if lengths is None else lengths[row])
        for t in reversed(order) if d or direction == "reverse" else order:
            h[d, row] = y[d, row, t] = gru_cell(x[row, t], h[d, row], w_ih[d], w_hh[d], b_ih[d], b_hh[d])
    y = np.concatenate(y, axis=-1)
    return {"y": y.swapaxes(0, 1) if time_major else y, "h": h}


def attention(q, k, v, mask):
    scores = _total(q[..., None, :] * k[..., None, :, :]) * (math.log2(math.e) / math.sqrt(q.shape[-1]))
    lowest = np.finfo(q.dtype).min / 2
    if mask is not None:
        scores = scores + ~mask[:, None] * lowest
    top = np.full_like(q[..., :1], lowest)
    total, result = np.zeros_like(top), np.zeros_like(q)
    for key in range(k.shape[-2]):
        score = scores[..., key, None]
        new_top = np.maximum(top, score)
        fade, weight = np.exp2(top - new_top), np.exp2(score - new_top)
        top, total, result = new_top, total * fade + weight, result * fade + weight * v[..., key, None, :]
    return result * (1 / total)


def gelu(x):
    return x * np.vectorize(math.erfc, otypes=[x.dtype])(x * -math.sqrt(0.5)) * 0.5


def layer_norm(x, weight, bias, eps):
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    mean = _total(wide)[..., None] / x.shape[-1]
    scale = weight * (_total((wide - mean) ** 2)[..., None] / x.shape[-1] + eps) ** -0.5
    return (wide * scale + (bias - mean * scale)).astype(x.dtype)


def bert(input_ids, input_mask, segment_ids, weights, num_heads, eps, activation):
    def apply(function, name, x, *more):
        return function(x, weights[f"{name}.weight"], weights[f"{name}.bias"], *more)

    def activate(x):
        return gelu(x) if activation == "gelu" else x * _sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))

    places = {"position": slice(input_ids.shape[1]), "token_type": segment_ids, "word": input_ids}
    x = sum(weights[f"embeddings.{table}_embeddings.weight"][at] for table, at in places.items())
    x = apply(layer_norm, "embeddings.LayerNorm", x, eps)
    for number in range(sum("intermediate.dense.bias" in name for name in weights)):
        layer = f"encoder.layer.{number}"
        projected = (apply(_linear, f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value"))
        heads = (np.stack(np.split(part, num_heads, axis=-1), axis=1) for part in projected)
        context = np.concatenate(attention(*heads, input_mask[:, None] == 1).swapaxes(0, 1), axis=-1)
        x = x + apply(_linear, f"{layer}.attention.output.dense", context)
        x = apply(layer_norm, f"{layer}.attention.output.LayerNorm", x, eps)
        x = x + apply(_linear, f"{layer}.output.dense", activate(apply(_linear, f"{layer}.intermediate.dense", x)))
        x = apply(layer_norm, f"{layer}.output.LayerNorm", x, eps)
    return {"sequence": x, "logits": apply(_linear, "classifier", _tanh(apply(_linear, "pooler.dense", x[:, 0])))}
