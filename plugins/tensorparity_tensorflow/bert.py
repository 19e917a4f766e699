from __future__ import annotations

import keras
import tensorflow as tf

from . import layers


def gelu(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.gelu(x)


def layer_norm(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor, eps: float) -> tf.Tensor:
    layer = layers.normalization(keras.layers.LayerNormalization, x, epsilon=eps)
    return layers.call(layer, [weight, bias], x)


def bert(
    input_ids: tf.Tensor,
    input_mask: tf.Tensor,
    segment_ids: tf.Tensor,
    weights: dict[str, tf.Tensor],
    num_heads: int,
    eps: float,
    activation: str,
) -> dict[str, tf.Tensor]:
    def dense(name: str, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(x, weights[f"{name}.weight"], transpose_b=True) + weights[f"{name}.bias"]

    def norm(name: str, x: tf.Tensor) -> tf.Tensor:
        return layer_norm(x, weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"], eps)

    def attend(name: str, x: tf.Tensor) -> tf.Tensor:
        shape = (None, None, x.shape[-1])
        options = {"num_heads": num_heads, "key_dim": x.shape[-1] // num_heads, "dtype": x.dtype.name}
        layer = layers.built(keras.layers.MultiHeadAttention, shape, shape, **options)
        parts = (f"{name}.{part}" for part in ("self.query", "self.key", "self.value", "output.dense"))
        values = (
            value for part in parts for value in (tf.transpose(weights[f"{part}.weight"]), weights[f"{part}.bias"])
        )
        shaped = [tf.reshape(value, own.shape) for own, value in zip(layer.weights, values)]
        return layers.call(layer, shaped, x, x, attention_mask=mask)

    def feed_forward(name: str, x: tf.Tensor) -> tf.Tensor:
        rows = tf.reshape(x, [-1, x.shape[-1]])  # a batched product would pack the weights anew for each sequence
        inner = tf.nn.gelu(dense(f"{name}.intermediate.dense", rows), approximate=activation == "gelu_tanh")
        return tf.reshape(dense(f"{name}.output.dense", inner), x.shape)

    mask = input_mask[:, None] != 0
    embedded = (
        tf.nn.embedding_lookup(weights["embeddings.word_embeddings.weight"], input_ids)
        + tf.nn.embedding_lookup(weights["embeddings.token_type_embeddings.weight"], segment_ids)
        + weights["embeddings.position_embeddings.weight"][: input_ids.shape[1]]
    )
    hidden = norm("embeddings", embedded)
    outputs = {"embedding": hidden}
    for number in range(sum(name.endswith("intermediate.dense.bias") for name in weights)):
        prefix = f"encoder.layer.{number}"
        hidden = norm(f"{prefix}.attention.output", hidden + attend(f"{prefix}.attention", hidden))
        hidden = outputs[f"layer_{number}"] = norm(f"{prefix}.output", hidden + feed_forward(prefix, hidden))
    pooled = tf.tanh(dense("pooler.dense", hidden[:, 0]))
    logits = dense("classifier", pooled)
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": tf.nn.softmax(logits)}
