"""The ways in which ports of attention go wrong."""

from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.masking import shortcuts, tiles
from tensorparity_specs._catalog.masking.weighting import softmax, weighted_values
from tensorparity_specs._spec import Arguments, Mistake, Reference, altered, changed, forced, known


def mask_as_length(mask: Array) -> Array:
    return np.asarray(np.arange(mask.shape[-1]) < mask.sum(axis=-1, keepdims=True))


def _scaled_bias(q: Value, bias: Value = None, **_: Any) -> Arguments:
    return {} if bias is None else {"bias": bias * q.shape[-1] ** -0.5}


def _attend_clipped(scores: Value, v: Value, fp: Arithmetic) -> Value:
    lowest = getval(scores).max(axis=-1, keepdims=True) - 64
    return weighted_values(anp.where(scores < lowest, lowest, scores), v, fp)


def _masked_late(reference: Reference, fp: Arithmetic, mask: Array | None, **arguments: Any) -> Value:
    def attend(scores: Value, v: Value, fp: Arithmetic) -> Value:
        return fp.matmul(softmax(fp, scores) * (True if mask is None else mask[:, None]), v)

    return reference(fp, mask=None, attend=attend, **arguments)


def _tiled_mask(q: Value, mask: Array | None, **_: Any) -> Arguments:
    return {} if mask is None else {"mask": np.tile(mask, (q.shape[1], 1, 1)).reshape(*q.shape[:3], -1)}


def _made_causal(q: Value, k: Value, mask: Array | None, **_: Any) -> Arguments:
    return {"mask": np.tri(q.shape[2], k.shape[2], dtype=bool)[None] & (True if mask is None else mask)}


def common(reference: Reference) -> list[Mistake]:
    return [
        # A query that saw every key now sees none.
        known("mask-inverted", altered(reference, mask=np.invert), rule="here true means attend", nan_is_open=True),
        known("mask-ignored", forced(reference, mask=None)),
        known("mask-read-as-length", altered(reference, mask=mask_as_length)),
        known("mask-shared-by-queries", altered(reference, mask=lambda mask: mask[:, :1])),
        known("mask-reduced-to-keys", altered(reference, mask=lambda mask: mask.any(axis=1, keepdims=True))),
        known("mask-multiplied-into-scores", partial(reference, hidden=0.0)),
        known("mask-fill-too-high", partial(reference, hidden=-1e4)),
        known("mask-added-to-scores", partial(reference, penalty=-1.0)),
        known("mask-penalty-too-small", partial(reference, penalty=-1e4), size="10,000"),
        known("scores-clipped", partial(reference, attend=_attend_clipped)),
        known("attention-scale-missing", partial(reference, scale=1.0)),
        known("attention-scale-squared", changed(reference, lambda q, **_: {"scale": 1 / q.shape[-1]})),
        known("bias-scaled", changed(reference, _scaled_bias)),
        known("bias-dropped", altered(reference, bias=lambda bias: np.zeros(bias.shape)), where="to the scaled scores"),
        known("bias-shared-by-heads", altered(reference, bias=lambda bias: bias[:, [0] * bias.shape[1]])),
        known("bias-replaces-mask", changed(reference, lambda bias=None, **_: {} if bias is None else {"mask": None})),
        *tiles.mistakes(reference),
    ]


def rare(reference: Reference) -> list[Mistake]:
    return [
        *shortcuts.softmax_mistakes(reference),
        *shortcuts.mask_mistakes(reference),
        *tiles.mistakes(reference, tiles.RARE_SIZES),
        *tiles.unmasked_padding(reference),
        known("mask-tiled-over-heads", changed(reference, _tiled_mask)),
        known("causal-without-mask", changed(reference, lambda **a: _made_causal(**a) if a["mask"] is None else {})),
        known("mask-after-softmax", partial(_masked_late, reference)),
        known("attention-scale-by-keys", changed(reference, lambda k, **_: {"scale": k.shape[2] ** -0.5})),
        known(
            "attention-scale-by-hidden-size",
            changed(reference, lambda k, **_: {"scale": (k.shape[1] * k.shape[3]) ** -0.5}),
        ),
        known("attention-scale-inverted", changed(reference, lambda k, **_: {"scale": k.shape[3] ** 0.5})),
        known("causal-mask-added", changed(reference, _made_causal), nan_is_open=True),
    ]
