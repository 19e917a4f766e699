from __future__ import annotations

from .eager import Blob, free, played, reshape, run, shape
from .masking import attention


def gelu(x: Blob) -> Blob:
    return run("Gelu", x)


def layer_norm(x: Blob, weight: Blob, bias: Blob, eps: float) -> Blob:
    return run("LayerNorm", x, weight, bias, outputs=3, axis=-1, epsilon=float(eps), elementwise_affine=True)[0]


def bert(
    input_ids: Blob,
    input_mask: Blob,
    segment_ids: Blob,
    weights: dict[str, Blob],
    num_heads: int,
    eps: float,
    activation: str,
) -> dict[str, Blob]:
    batch, length = shape(input_ids)

    def dense(x: Blob, name: str) -> Blob:
        return run("FC", x, weights[f"{name}.weight"], weights[f"{name}.bias"], axis=-1)

    def add_and_norm(x: Blob, y: Blob, name: str) -> Blob:
        return layer_norm(run("Add", x, y), weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"], eps)

    def heads(x: Blob) -> Blob:
        return run("Transpose", reshape(x, batch, length, num_heads, -1), axes=[0, 2, 1, 3])

    words = run("Gather", weights["embeddings.word_embeddings.weight"], input_ids)
    segments = run("Gather", weights["embeddings.token_type_embeddings.weight"], segment_ids)
    positions = run("Slice", weights["embeddings.position_embeddings.weight"], starts=[0, 0], ends=[length, -1])
    hidden = add_and_norm(run("Add", words, segments), positions, "embeddings")
    outputs = {"embedding": hidden}
    mask = run("ExpandDims", input_mask, dims=[1])
    for number in range(sum(name.endswith("intermediate.dense.bias") for name in weights)):
        layer, start = f"encoder.layer.{number}", len(played)
        q, k, v = (heads(dense(hidden, f"{layer}.attention.self.{name}")) for name in ("query", "key", "value"))
        context = run("Transpose", attention(q, k, v, mask, penalty=-10000), axes=[0, 2, 1, 3])
        attended = dense(reshape(context, batch, length, -1), f"{layer}.attention.output.dense")
        hidden = add_and_norm(hidden, attended, f"{layer}.attention.output")
        inner = run("Gelu", dense(hidden, f"{layer}.intermediate.dense"), fast_gelu=activation == "gelu_tanh")
        hidden = add_and_norm(hidden, dense(inner, f"{layer}.output.dense"), f"{layer}.output")
        outputs[f"layer_{number}"] = hidden
        free(start, hidden)  # those of all layers would be twice the size of bert-base's weights
    first = reshape(run("Slice", hidden, starts=[0, 0, 0], ends=[-1, 1, -1]), batch, -1)
    pooled = run("Tanh", dense(first, "pooler.dense"))
    logits = dense(pooled, "classifier")
    return {**outputs, "sequence": hidden, "pooled": pooled, "logits": logits, "probs": run("Softmax", logits)}
