from __future__ import annotations

import tensorflow as tf

Fields = dict[str, tf.Tensor]

_as_written = tf.autograph.experimental.do_not_convert  # there is no control flow to convert


def mlperf_batch(
    sources: tf.Tensor,
    src_lengths: tf.Tensor,
    targets: tf.Tensor,
    tgt_lengths: tf.Tensor,
    bucket_bounds: list[int],
    batch_limits: list[int],
    src_max_length: int | None,
    tgt_max_length: int | None,
    sos_id: int,
    **segments: tf.Tensor | None,
) -> Fields:
    given = {"src_ids": sources, "tgt_labels": targets, **{name: x for name, x in segments.items() if x is not None}}
    lengths, widths = {"src": src_lengths, "tgt": tgt_lengths}, {"src": src_max_length, "tgt": tgt_max_length}
    records = {name: tf.RaggedTensor.from_row_lengths(x, lengths[name[:3]]) for name, x in given.items()}
    examples = tf.data.Dataset.from_tensor_slices(records).map(_as_written(lambda record: _example(record, sos_id)))
    # TensorFlow's bounds are exclusive, and it has one more bucket for what is above the last.
    examples = examples.filter(_as_written(lambda example: _length(example) <= bucket_bounds[-1]))
    batches = examples.bucket_by_sequence_length(
        _length,
        bucket_boundaries=[bound + 1 for bound in bucket_bounds],
        bucket_batch_sizes=[*batch_limits, 1],
        padded_shapes={name: [widths[name[:3]]] for name in examples.element_spec},
        padding_values={name: 1.0 if name.endswith("paddings") else None for name in examples.element_spec},
    )
    return _joined(list(batches), examples.element_spec)


def _example(record: Fields, sos_id: int) -> Fields:
    source, labels = record["src_ids"], record["tgt_labels"]
    target = tf.concat([[sos_id], labels[:-1]], axis=0)
    example = {"tgt_ids": target, "tgt_weights": tf.ones_like(target, tf.float32)}
    for side, ids in (("src", source), ("tgt", target)):
        example[f"{side}_paddings"] = example[f"{side}_segment_ids"] = tf.zeros_like(ids, tf.float32)
        example[f"{side}_segment_pos"] = tf.range(tf.size(ids))
    return {**example, **record}


def _length(example: Fields) -> tf.Tensor:
    return tf.maximum(tf.size(example["src_ids"]), tf.size(example["tgt_ids"]))


def _joined(batches: list[Fields], fields: dict[str, tf.TensorSpec]) -> Fields:
    shapes = [[*batch["src_ids"].shape, batch["tgt_ids"].shape[1]] for batch in batches]
    flat = {
        name: tf.concat([tf.zeros([0], field.dtype), *(tf.reshape(batch[name], [-1]) for batch in batches)], axis=0)
        for name, field in fields.items()
    }
    return {"shapes": tf.constant(shapes, tf.int32, shape=[len(batches), 3]), **flat}
