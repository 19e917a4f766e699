"""MindSpore has no op for these."""

from __future__ import annotations

from mindspore import Tensor, ops


def pack_rnn_sequence(values: Tensor, lengths: Tensor) -> Tensor:
    real = ops.sequence_mask(lengths)
    return ops.scatter_nd(real.nonzero(), values, (*real.shape, *values.shape[1:])).swapaxes(0, 1)


def unpack_rnn_sequence(values: Tensor, lengths: Tensor) -> Tensor:
    return ops.gather_nd(values.swapaxes(0, 1), ops.sequence_mask(lengths, values.shape[0]).nonzero())


def pack_sequences(
    src_lengths: Tensor, tgt_lengths: Tensor, src_width: int, tgt_width: int, rows: int
) -> dict[str, Tensor]:
    lengths = ops.stack([src_lengths, tgt_lengths], axis=1)
    widths = Tensor([src_width, tgt_width], lengths.dtype)
    kept = ((lengths > 0) & (lengths <= widths)).all(axis=1).nonzero().reshape(-1).tolist()
    row_numbers = ops.arange(max(len(kept), rows, 1)).reshape(-1, 1)
    free = widths.tile((len(row_numbers), 1))
    # Whether each row holds each example. The last column is for the padding.
    columns = [row_numbers < 0] * (len(lengths) + 1)
    for number, index in enumerate(kept):
        left = free - lengths[index]
        # With a fixed count, each of the first examples opens a row.
        columns[index] = row_numbers == (number if number < rows else (left >= 0).all(axis=1).int().argmax())
        free = ops.where(columns[index], left, free)
    holds = ops.cat(columns, axis=1)
    holds = holds[: rows or max(int(holds.any(axis=1).sum()), 1)].int()
    return {**_lay_out("src", holds, src_lengths, src_width), **_lay_out("tgt", holds, tgt_lengths, tgt_width)}


def _lay_out(side: str, holds: Tensor, lengths: Tensor, width: int) -> dict[str, Tensor]:
    sizes = ops.cat([holds[:, :-1] * lengths, ops.full((len(holds), 1), width, dtype=holds.dtype)], axis=1)
    ends = sizes.cumsum(axis=1)
    positions = ops.arange(width, dtype=ends.dtype).tile((len(holds), 1))
    indices = ops.searchsorted(ends, positions, right=True)
    fields = {
        "segment_ids": holds.cumsum(axis=1).gather_elements(1, indices),
        "segment_pos": positions - (ends - sizes).gather_elements(1, indices),
        "indices_in_input": indices,
    }
    return {f"{side}_{name}": field * (indices < len(lengths)) for name, field in fields.items()}


def apply_packing(
    values: Tensor, segment_ids: Tensor, segment_pos: Tensor, indices_in_input: Tensor, padding: float
) -> Tensor:
    empty = (segment_ids == 0).reshape(*segment_ids.shape, *[1] * (values.ndim - 2))
    tokens = ops.gather_nd(values, ops.stack([indices_in_input, segment_pos], axis=-1))
    return tokens.masked_fill(empty, padding)
