"""The ways in which ports of attention go wrong."""

from collections.abc import Callable
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog.masking import shortcuts, tiles
from tensorparity_specs._catalog.masking.weighting import softmax, weighted_values
from tensorparity_specs._spec import Arguments, Mistake, Reference, changed

_HIDE = "Replace hidden scores with minus infinity."


def mask_as_length(mask: Array) -> Array:
    return np.asarray(np.arange(mask.shape[-1]) < mask.sum(axis=-1, keepdims=True))


def _with_mask(reference: Reference, change: Any) -> Any:
    return changed(reference, lambda mask, **_: {"mask": None if mask is None else change(mask)})


def _with_bias(reference: Reference, change: Callable[[Value, Value], Value]) -> Any:
    return changed(reference, lambda q, bias=None, **_: {} if bias is None else {"bias": change(bias, q)})


def _no_bias(bias: Value, q: Value) -> Value:
    return np.zeros(bias.shape)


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
        Mistake(
            "mask-inverted",
            "True is read as hidden.",
            "Negate the mask: here true means attend.",
            _with_mask(reference, lambda mask: ~mask),
            nan_is_open=True,  # a query that saw every key now sees none
        ),
        Mistake(
            "mask-ignored", "Every key is attended to.", "Pass the mask on.", _with_mask(reference, lambda mask: None)
        ),
        Mistake(
            "mask-read-as-length",
            "The mask is reduced to a count, and that many leading keys are attended to.",
            "Apply the mask key by key: it can have holes and left padding.",
            _with_mask(reference, mask_as_length),
        ),
        Mistake(
            "mask-shared-by-queries",
            "The first query's mask is used for every query.",
            "Keep the mask's query axis: it is [batch, query, key].",
            _with_mask(reference, lambda mask: mask[:, :1]),
        ),
        Mistake(
            "mask-reduced-to-keys",
            "A key that any query may see is attended to by all of them.",
            "Keep the mask's query axis: it is [batch, query, key].",
            _with_mask(reference, lambda mask: mask.any(axis=1, keepdims=True)),
        ),
        Mistake(
            "mask-multiplied-into-scores",
            "Hidden keys get a score of 0, and so still a weight.",
            _HIDE,
            partial(reference, hidden=0.0),
        ),
        Mistake(
            "mask-fill-too-high",
            "Hidden scores are replaced by -10,000, which outranks lower real ones.",
            _HIDE,
            partial(reference, hidden=-1e4),
        ),
        Mistake(
            "mask-added-to-scores",
            "The mask's 0 and 1 are added to the scores.",
            "Pass the mask as booleans, or add minus infinity where it is false.",
            partial(reference, penalty=-1.0),
        ),
        Mistake(
            "mask-penalty-too-small",
            "Hidden keys get -10,000, which a large score outweighs.",
            _HIDE,
            partial(reference, penalty=-1e4),
        ),
        Mistake(
            "scores-clipped",
            "Scores are raised to at least 64 below their row's maximum, so a hidden key keeps a weight near 1e-28.",
            "Set the weights of hidden keys to 0 after the softmax, or use one that does not clip.",
            partial(reference, attend=_attend_clipped),
        ),
        Mistake(
            "attention-scale-missing",
            "The scores are not divided by sqrt(D).",
            "Divide q kᵀ by the root of the head size.",
            partial(reference, scale=1.0),
        ),
        Mistake(
            "attention-scale-squared",
            "The scores are divided by D.",
            "Divide by sqrt(D), once: the op may already do so.",
            changed(reference, lambda q, **_: {"scale": 1 / q.shape[-1]}),
        ),
        Mistake(
            "bias-scaled",
            "The bias is added before the scores are divided by sqrt(D), so it is scaled too.",
            "Scale q kᵀ first, and then add the bias.",
            _with_bias(reference, lambda bias, q: bias * q.shape[-1] ** -0.5),
        ),
        Mistake(
            "bias-dropped", "The bias is not added.", "Add it to the scaled scores.", _with_bias(reference, _no_bias)
        ),
        Mistake(
            "bias-shared-by-heads",
            "The first head's bias is used for every head.",
            "Keep the bias's head axis: it is [batch, head, query, key].",
            _with_bias(reference, lambda bias, _: bias[:, [0] * bias.shape[1]]),
        ),
        Mistake(
            "bias-replaces-mask",
            "Where there is a bias, the mask is not applied.",
            "Apply both: add the bias, and give hidden keys minus infinity.",
            changed(reference, lambda bias=None, **_: {} if bias is None else {"mask": None}),
        ),
        *tiles.mistakes(reference),
    ]


def rare(reference: Reference) -> list[Mistake]:
    return [
        *shortcuts.softmax_mistakes(reference),
        *shortcuts.mask_mistakes(reference),
        *tiles.mistakes(reference, tiles.RARE_SIZES),
        *tiles.unmasked_padding(reference),
        Mistake(
            "mask-tiled-over-heads",
            "The mask is tiled over the merged batch and heads, so heads get the masks of other rows.",
            "Repeat each row's mask for its own heads, with repeat_interleave or np.repeat.",
            changed(reference, _tiled_mask),
        ),
        Mistake(
            "causal-without-mask",
            "Where no mask is given, the attention is causal.",
            "Without a mask, let every query see every key.",
            changed(reference, lambda **a: _made_causal(**a) if a["mask"] is None else {}),
        ),
        Mistake(
            "mask-after-softmax", "The weights are masked after the softmax.", _HIDE, partial(_masked_late, reference)
        ),
        Mistake(
            "attention-scale-by-keys",
            "The scores are divided by the root of the number of keys.",
            "Divide by sqrt(D), the root of the head size.",
            changed(reference, lambda k, **_: {"scale": k.shape[2] ** -0.5}),
        ),
        Mistake(
            "attention-scale-by-hidden-size",
            "The scores are divided by sqrt(heads * D).",
            "Divide by sqrt(D), the root of the head size.",
            changed(reference, lambda k, **_: {"scale": (k.shape[1] * k.shape[3]) ** -0.5}),
        ),
        Mistake(
            "attention-scale-inverted",
            "The scores are multiplied by sqrt(D).",
            "Divide by sqrt(D).",
            changed(reference, lambda k, **_: {"scale": k.shape[3] ** 0.5}),
        ),
        Mistake(
            "causal-mask-added",
            "Each query also loses the keys after its own index.",
            "Turn the op's causal switch off: the mask says all.",
            changed(reference, _made_causal),
            nan_is_open=True,
        ),
    ]
