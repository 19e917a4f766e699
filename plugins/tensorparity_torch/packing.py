from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.utils import rnn

from .masking import sequence_mask


def pack_rnn_sequence(values: Tensor, lengths: Tensor) -> Tensor:
    return rnn.pad_sequence(values.split(lengths.tolist()))


def unpack_rnn_sequence(values: Tensor, lengths: Tensor) -> Tensor:
    return torch.cat(rnn.unpad_sequence(values, lengths))


def pad_to_max(ids: Tensor, lengths: Tensor, max_length: int, pad_id: int) -> dict[str, Tensor]:
    # pad_sequence pads only to the longest, and takes its padding as a float.
    real = sequence_mask(lengths, max_length)
    padded = ids.new_full(real.shape, pad_id).masked_scatter(real, ids)
    return {"ids": padded, "paddings": (~real).float(), "weights": real.float()}


def apply_packing(
    values: Tensor, segment_ids: Tensor, segment_pos: Tensor, indices_in_input: Tensor, padding: float
) -> Tensor:
    empty = (segment_ids == 0).reshape(*segment_ids.shape, *[1] * (values.dim() - 2))
    return values[indices_in_input.long(), segment_pos.long()].masked_fill(empty, padding)
