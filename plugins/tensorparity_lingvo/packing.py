from __future__ import annotations

from typing import Any

import tensorflow as tf
from lingvo.core import ops, py_utils
from numpy.typing import NDArray

from .sessions import fresh_graph, graph_input


def pack_sequences(
    src_lengths: NDArray[Any], tgt_lengths: NDArray[Any], src_width: int, tgt_width: int, rows: int
) -> Any:
    with fresh_graph() as run:
        lengths = graph_input(src_lengths), graph_input(tgt_lengths)
        # The seed picks the rows to keep when they overflow. With 0, each call would pick others.
        return run(ops.pack_sequences(*lengths, rows, src_width, tgt_width, seed=1)._asdict())


def apply_packing(
    values: NDArray[Any],
    segment_ids: NDArray[Any],
    segment_pos: NDArray[Any],
    indices_in_input: NDArray[Any],
    padding: float,
) -> Any:
    # The op takes no positions: it counts them from the start of each segment.
    with fresh_graph() as run:
        filler = tf.constant(padding, values.dtype)
        return run(ops.apply_packing(graph_input(values), filler, segment_ids, indices_in_input))


def pad_to_max(ids: NDArray[Any], lengths: NDArray[Any], max_length: int, pad_id: int) -> Any:
    """What MlPerfInput does to reach its max lengths. It cannot be used itself, since it always pads with 0."""
    with fresh_graph() as run:
        examples = tf.split(graph_input(ids[None]), lengths, axis=1)
        rows = [py_utils.PadSequenceDimension(example, max_length, pad_id) for example in examples]
        paddings = py_utils.PaddingsFromLengths(graph_input(lengths), max_length)
        return run({"ids": tf.concat(rows, axis=0), "paddings": paddings, "weights": 1 - paddings})
