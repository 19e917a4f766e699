"""A correct port that rounds as differently from the numpy backend as it can. The judge must pass it.

It adds terms one by one, last first, in the case's own dtype; derives sigmoid and tanh from each other; blends the
GRU's state in another form; and computes softmax online, in base 2, under an additive mask. Its convolutions add
tiles of im2col's columns to the bias, its angles are float32, and it folds each normalisation into a scale and a shift.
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


def lstm(x, h0, c0, lengths, w_ih, w_hh, b_ih, b_hh, direction, time_major):
    x = x.swapaxes(0, 1) if time_major else x
    batch, steps, _ = x.shape
    h, c = np.zeros((2, len(w_hh), batch, w_hh.shape[-1]), x.dtype) if h0 is None else np.stack([h0, c0])
    y = np.zeros((len(w_hh), batch, steps, h.shape[-1]), x.dtype)
    for d, row in np.ndindex(h.shape[:2]):
        order = range(steps if lengths is None else lengths[row])
        for t in reversed(order) if d or direction == "reverse" else order:
            gates = _linear(np.hstack([x[row, t], h[d, row]]), np.hstack([w_ih[d], w_hh[d]]), b_ih[d] + b_hh[d])
            i, f, g, o = np.split(gates, 4)
            c[d, row] = _sigmoid(i) * _tanh(g) + _sigmoid(f) * c[d, row]
            h[d, row] = y[d, row, t] = _sigmoid(o) * _tanh(c[d, row])
    y = np.concatenate(y, axis=-1)
    return {"y": y.swapaxes(0, 1) if time_major else y, "h": h, "c": c}


def attention(q, k, v, mask, bias=None):
    scores = _total(q[..., None, :] * k[..., None, :, :]) * (math.log2(math.e) / math.sqrt(q.shape[-1]))
    if bias is not None:
        scores = scores + np.maximum(bias, np.finfo(q.dtype).min / 4) * math.log2(math.e)
    return _online(scores, v, mask)


def causal_attention(q, k, v, lengths, window, scale, softcap):
    shared = np.arange(q.shape[1]) // (q.shape[1] // k.shape[1])
    scores = _total(q[..., None, :] * k[:, shared, None]) * (scale or q.shape[-1] ** -0.5)
    if softcap:
        wide = scores.astype(np.promote_types(q.dtype, np.float32))
        scores = (softcap * _tanh(wide * (1 / softcap))).astype(q.dtype)
    mask = np.zeros((len(q), q.shape[2], k.shape[2]), bool)
    for row, query in np.ndindex(mask.shape[:2]):
        end = (k.shape[2] if lengths is None else lengths[row]) - q.shape[2] + query + 1
        mask[row, query, max(end - (window or end), 0) : end] = True
    return _online(scores * math.log2(math.e), v[:, shared], mask)


def _online(scores, v, mask):
    lowest = np.finfo(v.dtype).min / 2
    if mask is not None:
        scores = scores + ~mask[:, None] * lowest
    top = np.full_like(scores[..., :1], lowest)
    total, result = np.zeros_like(top), np.zeros_like(top * v[..., :1, :])
    for key in range(v.shape[-2]):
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


def rms_norm(x, weight, eps):
    wide = x.astype(np.promote_types(x.dtype, np.float32))
    return (wide * (weight * (_total(wide * wide)[..., None] / x.shape[-1] + eps) ** -0.5)).astype(x.dtype)


def rope(x, positions, base, rotary_dim, interleaved):
    """As a product of complex numbers."""
    frequencies = np.exp(np.arange(0, rotary_dim, 2, dtype=np.float32) * np.float32(-math.log(base) / rotary_dim))
    turns = np.exp(1j * (positions.astype(np.float32)[:, None, :, None] * frequencies))
    first, second = np.arange(rotary_dim).reshape(-1, 2).T if interleaved else np.arange(rotary_dim).reshape(2, -1)
    turned, y = (x[..., first] + 1j * x[..., second]) * turns, x.copy()
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


def _taps(x, kernel, stride, dilation, sides, fill=0):
    """im2col, as [N, C, H', W', taps]."""
    x = np.pad(x, [(0, 0), (0, 0), sides[0::2], sides[1::2]], constant_values=fill)
    rows, columns = (
        np.arange(0, size - (taps - 1) * gap, step)[:, None] + np.arange(taps) * gap
        for size, taps, step, gap in zip(x.shape[2:], kernel, stride, dilation, strict=True)
    )
    found = x[:, :, rows[:, None, :, None], columns[None, :, None, :]]
    return found.reshape(*found.shape[:4], kernel[0] * kernel[1])


def conv2d(x, weight, bias, stride, padding, dilation, groups):
    if padding == "same":
        sizes = zip(x.shape[2:], weight.shape[2:], stride, dilation, strict=True)
        totals = [max((-(-n // step) - 1) * step + (taps - 1) * gap + 1 - n, 0) for n, taps, step, gap in sizes]
        padding = [total // 2 for total in totals] + [-(-total // 2) for total in totals]
    columns = np.moveaxis(_taps(x, weight.shape[2:], stride, dilation, padding), 1, 3)
    columns = columns.reshape(*columns.shape[:3], groups, 1, weight[0].size)
    rows = weight.reshape(groups, -1, weight[0].size)
    y = np.zeros((*columns.shape[:4], rows.shape[1]), x.dtype) + (0 if bias is None else bias.reshape(groups, -1))
    for start in range(0, rows.shape[-1], 4):
        y += _total(columns[..., start : start + 4] * rows[..., start : start + 4])
    return np.moveaxis(y.reshape(*y.shape[:3], len(weight)), 3, 1)


def conv_transpose2d(x, weight, bias, stride, padding, output_padding, dilation, groups):
    (batch, channels, *size), (_, outputs, *kernel) = x.shape, weight.shape
    ends = [(size[n] - 1) * stride[n] + 1 for n in (0, 1)]
    y = np.zeros(
        (batch, outputs * groups, *(ends[n] + (kernel[n] - 1) * dilation[n] + output_padding[n] for n in (0, 1))),
        x.dtype,
    )
    y += 0 if bias is None else bias[:, None, None]
    for c, i, j in np.ndindex(channels, *kernel):
        first, top, left = c // (channels // groups) * outputs, i * dilation[0], j * dilation[1]
        place = y[:, first : first + outputs, top : top + ends[0] : stride[0], left : left + ends[1] : stride[1]]
        place += x[:, c, None] * weight[c, :, i, j, None, None]
    return y[..., padding[0] : y.shape[2] - padding[0], padding[1] : y.shape[3] - padding[1]]


def _pooled(x, kernel, stride, padding, ceil_mode, fill):
    """The taps of each window, where `fill` is the padding and NaN lies beyond it."""
    counts = [
        (x.shape[2 + n] + 2 * padding[n] - kernel[n] + ceil_mode * (stride[n] - 1)) // stride[n] + 1 for n in (0, 1)
    ]
    counts = [count - ((count - 1) * stride[n] >= x.shape[2 + n] + padding[n]) for n, count in enumerate(counts)]
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding, strict=True)], constant_values=fill)
    return _taps(x, kernel, stride, [1, 1], [0, 0, *stride], np.nan)[:, :, : counts[0], : counts[1]]


def max_pool2d(x, kernel, stride, padding, ceil_mode):
    return np.fmax.reduce(_pooled(x, kernel, stride, padding, ceil_mode, np.finfo(x.dtype).min), axis=-1)


def avg_pool2d(x, kernel, stride, padding, ceil_mode, count_include_pad):
    taps = _pooled(x, kernel, stride, padding, ceil_mode, 0 if count_include_pad else np.nan)
    return _total(np.nan_to_num(taps) * (1 / (taps == taps).sum(axis=-1, keepdims=True)).astype(x.dtype))


def _welford(rows):
    rows = rows.astype(np.promote_types(rows.dtype, np.float32))
    mean, squares = np.zeros((2, *rows.shape[:-1]), rows.dtype)
    for count, value in enumerate(np.moveaxis(rows, -1, 0), start=1):
        step = value - mean
        mean = mean + step / count
        squares = squares + step * (value - mean)
    return mean, squares / rows.shape[-1]


def _folded(x, weight, bias, mean, variance, eps):
    scale = weight * (variance.astype(np.promote_types(x.dtype, np.float32)) + eps) ** -0.5
    y = x.reshape(*x.shape[:2], -1) * scale[..., None] + (bias - mean * scale)[..., None]
    return y.reshape(x.shape).astype(x.dtype)


def batch_norm(x, weight, bias, mean, variance, eps):
    statistics = _welford(x.swapaxes(0, 1).reshape(x.shape[1], -1)) if mean is None else (mean, variance)
    return _folded(x, weight, bias, *statistics, eps)


def group_norm(x, weight, bias, groups, eps):
    statistics = (np.repeat(one, x.shape[1] // groups, axis=1) for one in _welford(x.reshape(len(x), groups, -1)))
    return _folded(x, weight, bias, *statistics, eps)


def resize(x, size, mode, align_corners, antialias):
    for axis, new in zip((2, 3), size, strict=True):
        x = np.moveaxis(_resampled(np.moveaxis(x, axis, -1), new, mode, align_corners, antialias), -1, axis)
    return x


def _resampled(x, new, mode, align_corners, antialias):
    """Along the last axis, with coordinates in float32 or wider and a sum in the case's own dtype."""
    old, wide = x.shape[-1], np.promote_types(x.dtype, np.float32).type
    if mode == "nearest":
        return x[..., np.arange(new) * old // new]
    scale = wide(old - 1) / wide(max(new - 1, 1)) if align_corners else 1 / (wide(new) / wide(old))
    places = np.arange(new, dtype=wide)[:, None] * scale + (0 if align_corners else scale / 2 - 0.5)
    width, a = max(scale, 1) if antialias else 1, -0.5 if antialias else -0.75
    pixels = np.floor(places) + np.arange(-math.ceil(2 * width), math.ceil(2 * width) + 1, dtype=wide)
    d = np.abs(pixels - places) / width
    cubic = np.where(d < 1, np.polyval(wide([a + 2, -a - 3, 0, 1]), d), np.polyval(wide([a, -5 * a, 8 * a, -4 * a]), d))
    weights = np.where(d < 2, cubic, 0) if mode == "bicubic" else np.maximum(1 - d, 0)
    if antialias:
        weights = weights * ((pixels >= 0) & (pixels < old))
        weights = weights / _total(weights)[:, None]
    return _total(x[..., pixels.clip(0, old - 1).astype(int)] * weights.astype(x.dtype))
