"""A correct NumPy port of eight specs. The edits in the TOML files plant bugs in it, and match its text exactly."""

import math

import numpy as np

KEY_TILE = 64
QUERY_TILE = 128
FEATURE_CHUNK = 256


def wide(array):
    return np.asarray(array, dtype=np.float64)


def erf(values):
    return np.vectorize(math.erf, otypes=[np.float64])(values)


def sigmoid(values):
    return 0.5 * (1.0 + np.tanh(0.5 * values))


def gelu(x):
    flat = wide(x).reshape(-1)
    cdf = 0.5 * (1.0 + erf(flat / math.sqrt(2.0)))
    activated = flat * cdf
    return activated.reshape(x.shape).astype(x.dtype)


def moments(rows):
    """Each row's mean and biased variance, merged from chunks of features."""
    width = rows.shape[1]
    count = 0
    mean = np.zeros((len(rows), 1))
    squares = np.zeros((len(rows), 1))
    for first in range(0, width, FEATURE_CHUNK):
        chunk = rows[:, first : first + FEATURE_CHUNK]
        size = chunk.shape[1]
        chunk_mean = chunk.sum(axis=1, keepdims=True) / size
        delta = chunk_mean - mean
        squares += ((chunk - chunk_mean) ** 2).sum(axis=1, keepdims=True)
        squares += delta**2 * count * size / (count + size)
        mean += delta * size / (count + size)
        count += size
    return mean, squares / width


def layer_norm(x, weight, bias, eps):
    rows = wide(x).reshape(-1, x.shape[-1])
    gamma, beta = wide(weight), wide(bias)
    centre, variance = moments(rows)
    inverse_std = 1.0 / np.sqrt(variance + eps)
    normalised = (rows - centre) * inverse_std
    result = normalised * gamma + beta
    return result.reshape(x.shape).astype(x.dtype)


def attend(queries, keys, values, visible, scale):
    """Online softmax for one tile of queries."""
    peak = np.full((*queries.shape[:-1], 1), -np.inf)
    total = np.zeros_like(peak)
    acc = np.zeros(queries.shape)
    for start in range(0, keys.shape[2], KEY_TILE):
        tile = slice(start, start + KEY_TILE)
        key_tile, value_tile = keys[:, :, tile], values[:, :, tile]
        keep = visible[..., tile]
        scores = queries @ key_tile.swapaxes(-1, -2) * scale
        scores = np.where(keep, scores, -np.inf)
        new_peak = np.maximum(peak, scores.max(axis=-1, keepdims=True))
        shift = np.where(np.isneginf(new_peak), 0.0, new_peak)
        decay = np.exp(peak - shift)
        probs = np.exp(scores - shift)
        total = total * decay + probs.sum(axis=-1, keepdims=True)
        acc = acc * decay + probs @ value_tile
        peak = new_peak
    return acc / np.where(total == 0.0, 1.0, total)


def attention(q, k, v, mask):
    batch, heads, q_len, depth = q.shape
    k_len = k.shape[2]
    if mask is None:
        mask = np.ones((batch, q_len, k_len), dtype=bool)
    allowed = np.broadcast_to(mask[:, None], (batch, heads, q_len, k_len))
    scale = 1.0 / math.sqrt(depth)
    q64, k64, v64 = wide(q), wide(k), wide(v)
    context = np.zeros(q.shape)
    for top in range(0, q_len, QUERY_TILE):
        block = slice(top, top + QUERY_TILE)
        context[:, :, block] = attend(q64[:, :, block], k64, v64, allowed[:, :, block], scale)
    return context.astype(q.dtype)


def gru_step(x, h, w_ih, w_hh, b_ih, b_hh):
    x_r, x_z, x_n = np.split(x @ w_ih.T + b_ih, 3, axis=-1)
    h_r, h_z, h_n = np.split(h @ w_hh.T + b_hh, 3, axis=-1)
    reset = sigmoid(x_r + h_r)
    update = sigmoid(x_z + h_z)
    candidate = np.tanh(x_n + reset * h_n)
    return (1.0 - update) * candidate + update * h


def gru_cell(x, h, w_ih, w_hh, b_ih, b_hh):
    new_h = gru_step(wide(x), wide(h), wide(w_ih), wide(w_hh), wide(b_ih), wide(b_hh))
    return new_h.astype(x.dtype)


def gru_scan(inputs, state, lengths, weights, backward):
    """One direction, over inputs of shape [T, B, I]."""
    steps = len(inputs)
    outputs = np.zeros((steps, *state.shape))
    order = range(steps - 1, -1, -1) if backward else range(steps)
    for t in order:
        live = (t < lengths)[:, None]
        stepped = gru_step(np.where(live, inputs[t], 0.0), state, *weights)
        state = np.where(live, stepped, state)
        outputs[t] = np.where(live, state, 0.0)
    return outputs, state


def gru(x, h0, lengths, w_ih, w_hh, b_ih, b_hh, direction, time_major):
    sequence = wide(x) if time_major else wide(x).swapaxes(0, 1)
    n_steps, n_rows = sequence.shape[:2]
    hidden = w_hh.shape[-1]
    passes = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    initial = np.zeros((len(passes), n_rows, hidden)) if h0 is None else wide(h0)
    valid = np.full(n_rows, n_steps) if lengths is None else lengths.astype(np.int64)
    ys, finals = [], []
    for d, backward in enumerate(passes):
        params = [wide(w_ih[d]), wide(w_hh[d]), wide(b_ih[d]), wide(b_hh[d])]
        out, final = gru_scan(sequence, initial[d], valid, params, backward)
        ys.append(out)
        finals.append(final)
    y = np.concatenate(ys, axis=-1)
    if not time_major:
        y = y.swapaxes(0, 1)
    return {"y": y.astype(x.dtype), "h": np.stack(finals).astype(x.dtype)}


def sequence_mask(lengths, maxlen):
    if maxlen is None:
        maxlen = int(lengths.max(initial=0))
    return np.arange(maxlen) < lengths[:, None]


def lambada_logits(logits, label_ids, input_mask):
    lengths = (input_mask != 0).sum(axis=1)
    examples = np.arange(len(lengths))
    picked = logits[examples, lengths - 3]
    labels = label_ids[examples, lengths - 2]
    return {"lengths": lengths, "logits": picked, "labels": labels}


def equal_count(x, y):
    same = (x == y).reshape(-1)
    return np.asarray(same.sum(), dtype=np.int64)
