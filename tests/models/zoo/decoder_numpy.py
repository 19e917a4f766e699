"""decoder.py as a plain NumPy function."""

import numpy as np
from decoder_weights import EPS, HEAD_DIM, HEADS, KV_HEADS, LAYERS, THETA, weights


def rms_norm(x, gain, eps=EPS):
    return x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps) * gain


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def silu(x):
    return x / (1 + np.exp(-x))


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))


def rope(x, interleaved):
    """Rotate x, of shape (batch, length, heads, dim), by its positions."""
    angles = np.outer(np.arange(x.shape[1]), 1 / THETA ** (np.arange(0, HEAD_DIM, 2) / HEAD_DIM))
    cos, sin = np.cos(angles).astype(x.dtype)[:, None], np.sin(angles).astype(x.dtype)[:, None]
    if interleaved:
        a, b = x[..., 0::2], x[..., 1::2]
        return np.stack([a * cos - b * sin, a * sin + b * cos], axis=-1).reshape(x.shape)
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def build(bug=None):
    w = {name.removesuffix(".weight"): value for name, value in weights().items()}

    def attention(x, attention_mask, i):
        p = f"layers.{i}.self_attn"
        batch, length, _ = x.shape
        q = (x @ w[f"{p}.q_proj"].T).reshape(batch, length, HEADS, HEAD_DIM)
        k = (x @ w[f"{p}.k_proj"].T).reshape(batch, length, KV_HEADS, HEAD_DIM)
        v = (x @ w[f"{p}.v_proj"].T).reshape(batch, length, KV_HEADS, HEAD_DIM)
        q, k = (rope(t, interleaved=(bug, i) == ("interleaved_rope", 1)) for t in (q, k))
        if (bug, i) == ("kv_heads_tiled", 0):
            k, v = (np.tile(t, (1, 1, HEADS // KV_HEADS, 1)) for t in (k, v))
        else:
            k, v = (np.repeat(t, HEADS // KV_HEADS, axis=2) for t in (k, v))
        visible = np.tri(length, dtype=bool)
        if (bug, i) != ("padding_ignored", 2):
            visible = visible & (attention_mask[:, None, None, :] != 0)
        scores = np.einsum("bqhd,bkhd->bhqk", q, k) / HEAD_DIM**0.5
        context = np.einsum("bhqk,bkhd->bqhd", softmax(np.where(visible, scores, -1e9)), v)
        out = w[f"{p}.o_proj"] if (bug, i) == ("output_not_transposed", 1) else w[f"{p}.o_proj"].T
        return context.reshape(batch, length, -1) @ out

    def feed_forward(x, i):
        p = f"layers.{i}.mlp"
        act = gelu if (bug, i) == ("gelu_gate", 2) else silu
        return (act(x @ w[f"{p}.gate_proj"].T) * (x @ w[f"{p}.up_proj"].T)) @ w[f"{p}.down_proj"].T

    def forward(input_ids, attention_mask):
        x = w["embed_tokens"][input_ids]
        for i in range(LAYERS):
            eps = 1e-6 if (bug, i) == ("norm_epsilon", 0) else EPS
            x = x + attention(rms_norm(x, w[f"layers.{i}.input_layernorm"], eps), attention_mask, i)
            x = x + feed_forward(rms_norm(x, w[f"layers.{i}.post_attention_layernorm"]), i)
        return {"logits": rms_norm(x, w["norm"]) @ w["lm_head"].T}

    return forward


def model():
    return build()


def norm_epsilon():
    """One RMS norm has an epsilon of 1e-6 instead of 1e-5."""
    return build("norm_epsilon")


def kv_heads_tiled():
    """Key and value heads are tiled instead of repeated."""
    return build("kv_heads_tiled")


def interleaved_rope():
    """RoPE rotates adjacent pairs instead of the two halves."""
    return build("interleaved_rope")


def output_not_transposed():
    """A square output projection is not transposed."""
    return build("output_not_transposed")


def padding_ignored():
    """The last layer applies the causal mask only."""
    return build("padding_ignored")


def gelu_gate():
    """One gate uses GELU instead of SiLU."""
    return build("gelu_gate")
