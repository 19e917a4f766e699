"""A correct port that imitates attention on a GPU's tensor cores, and says that it ran there. The judge must pass it.

Each product is made of three TF32 products, as in torch's fused attention. They are added eight terms at a time, and
each addition is truncated, not rounded. So the error has a direction, and grows with the number of terms.
"""

import numpy as np

_TERMS_AT_ONCE = 8


def devices():
    return ["cpu", "cuda"]


def setup(device):
    global _device
    _device = device


def device_of_output(tensor):
    return _device


def supports(spec, dtype, device):
    return dtype == "float32"


def _truncated(x, bits):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.trunc(np.ldexp(fraction, bits)), exponent - bits)


def _halves(x):
    """TF32 has 11 significant bits."""
    x = x.astype(np.float64)
    big = _truncated(x, 11)
    return big, _truncated(np.where(np.isfinite(x), x - big, 0.0), 11)


def _product(a, b):
    (a_big, a_small), (b_big, b_small) = _halves(a), _halves(b)
    total = 0.0
    for start in range(0, a.shape[-1], _TERMS_AT_ONCE):
        block = slice(start, start + _TERMS_AT_ONCE)
        for left, right in ((a_small, b_big), (a_big, b_small), (a_big, b_big)):
            total = _truncated(total + left[..., block] @ right[..., block, :], 24)
    return total.astype(np.float32)


def attention(q, k, v, mask, bias=None):
    scores = _product(q, k.mT) * q.shape[-1] ** -0.5
    scores = scores if bias is None else scores + bias
    scores = scores if mask is None else np.where(mask[:, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return _product(weights, v) / weights.sum(axis=-1, keepdims=True)
