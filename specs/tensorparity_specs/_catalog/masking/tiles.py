"""Attention that goes through the keys a tile at a time: inputs that put it to the test, and its mistakes."""

from collections.abc import Sequence
from functools import partial

import autograd.numpy as anp
import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Mistake, Reference, changed, known

SIZES = (16, 32, 64, 128, 256)
RARE_SIZES = (2, 4, 8, 12, 24, 48, 80, 96, 100, 192, 512, 1024)
_AIMED_SCORE = 14.0  # the key that gets it outweighs a thousand others together


def aimed(draw: Draw, q: Array, k: Array, mask: Array | None) -> Array:
    """Queries that each depend on one key, since losing one of hundreds of equal keys drowns in half precision.

    In turn they aim at the last key that they may see, at any, and at the first. Every fourth stays as it is.
    They aim as hard at the nearest hidden key, which must count for nothing.
    """
    rows = np.argwhere(np.broadcast_to(np.arange(q.shape[2]) % 4 != 3, q.shape[:3]))
    batch, head, query = rows.T
    visible = np.ones((len(rows), k.shape[2]), bool) if mask is None else mask[batch, query]
    count = visible.sum(axis=1)
    rank = np.choose(query % 4, [count - 1, draw.rng.integers(count), 0])
    target = (visible.cumsum(axis=1) > rank[:, None]).argmax(axis=1)
    lure = np.where(visible, np.inf, np.abs(np.arange(k.shape[2]) - target[:, None])).argmin(axis=1)
    result = q.copy()
    for chosen, aims in ((visible.all(axis=1), [target]), (~visible.all(axis=1), [target, lure])):
        keys = k[batch[chosen, None], head[chosen, None], np.stack(aims, axis=1)[chosen]]
        shares = np.linalg.solve(keys @ keys.mT, np.ones(len(aims)))
        result[*rows[chosen].T] = (shares[:, None] @ keys)[:, 0] * (_AIMED_SCORE * q.shape[-1] ** 0.5)
    return result


def _without_rescaling(tile: int, scores: Value, v: Value, fp: Arithmetic) -> Value:
    """The online softmax, in which a new highest score scales down the sum of the weights but not the result."""
    top = np.full((*scores.shape[:-1], 1), -1e300)
    total = result = 0.0
    for start in range(0, scores.shape[-1], tile):
        part = scores[..., start : start + tile]
        new_top = anp.maximum(top, anp.max(part, axis=-1, keepdims=True))
        weights = fp(anp.exp(fp(part - new_top)))
        total = fp(total * anp.exp(top - new_top) + fp.sum(weights))
        result = fp(result + fp.matmul(weights, v[..., start : start + tile, :]))
        top = new_top
    return fp(result / total)


def _whole_tiles(tile: int, k: Value, v: Value, **others: Value) -> dict[str, Value]:
    kept = max(k.shape[2] // tile, 1) * tile
    by_key = {name: others[name][..., :kept] for name in ("mask", "bias") if others.get(name) is not None}
    return {"k": k[:, :, :kept], "v": v[:, :, :kept], **by_key}


def not_rescaled(right: Reference, tile: int) -> Mistake:
    def variant(fp: Arithmetic, k: Value, **arguments: Value) -> Value:
        attend = partial(_without_rescaling, tile) if k.shape[2] > tile else None
        return right(fp, k=k, attend=attend, **arguments)

    return known("tiles-of-{tile}-not-rescaled", variant, tile=tile)


def _last_dropped(right: Reference, tile: int) -> Mistake:
    """A query that saw only the keys of the last tile now sees none, and so NaN is open."""
    wrong = changed(right, partial(_whole_tiles, tile))
    return known("partial-tile-of-{tile}-dropped", wrong, tile=tile, nan_is_open=True)


def _zero_keys(tile: int, k: Value, v: Value, mask: Array | None, bias: Value = None, **_: Value) -> dict[str, Value]:
    none, more = (0, 0), (0, -k.shape[2] % tile)
    return {
        "k": anp.pad(k, (none, none, more, none), "constant"),
        "v": anp.pad(v, (none, none, more, none), "constant"),
        "mask": None if mask is None else np.pad(mask, (none, none, more), constant_values=True),
        "bias": None if bias is None else anp.pad(bias, (none, none, none, more), "constant"),
    }


def unmasked_padding(right: Reference) -> list[Mistake]:
    return [
        known("padding-of-tile-of-{tile}-attended", changed(right, partial(_zero_keys, tile)), tile=tile)
        for tile in (4, 8, *SIZES)
    ]


def mistakes(right: Reference, sizes: Sequence[int] = SIZES) -> list[Mistake]:
    return [mistake(right, tile) for mistake in (not_rescaled, _last_dropped) for tile in sizes]
