"""BERT from ids to logits. The mask hides keys only, and the pooler reads position 0 even when it is masked."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import SINGLE, WIDE, Array
from tensorparity_specs import _steps
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._catalog import normalising
from tensorparity_specs._catalog.bert import gelu, layer_norm
from tensorparity_specs._catalog.bert.bert_domain import domain
from tensorparity_specs._catalog.gru import shortcuts
from tensorparity_specs._catalog.masking import attention
from tensorparity_specs._catalog.masking.attention_mistakes import mask_as_length
from tensorparity_specs._catalog.masking.shortcuts import softmax_mistakes
from tensorparity_specs._catalog.masking.weighting import softmax
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Output, Spec, altered, changed, forced, known, switched

ACTIVATIONS: dict[str, Any] = {
    "gelu": gelu.reference,
    "gelu_tanh": gelu.tanh_form,
    "relu": lambda fp, x: np.maximum(x, 0),
}


def reference(
    fp: Arithmetic,
    input_ids: Array,
    input_mask: Array,
    segment_ids: Array,
    weights: dict[str, Value],
    num_heads: int,
    eps: float,
    activation: str,
    slip: str = "",
    first_position: int = 0,
    **attention_switches: Any,
) -> dict[str, Value]:
    batch, length = input_ids.shape

    def dense(name: str, x: Value) -> Value:
        return fp.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: Value) -> Value:
        return layer_norm.reference(
            fp, x, weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"], eps, slip
        )

    def heads(name: str, x: Value) -> Value:
        return dense(name, x).reshape(batch, length, num_heads, -1).swapaxes(1, 2)

    words = weights["embeddings.word_embeddings.weight"][input_ids]
    segments = weights["embeddings.token_type_embeddings.weight"][segment_ids]
    positions = weights["embeddings.position_embeddings.weight"][first_position : first_position + length]
    x = norm("embeddings", fp(fp(_steps.step(fp, "word embedding", words) + segments) + positions))
    result = {"embedding": x}

    for index in range(_layers(weights)):
        layer = f"encoder.layer.{index}"
        q, k, v = (heads(f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value"))
        context = attention.reference(fp, q, k, v, input_mask[:, None] != 0, **attention_switches)
        attended = dense(f"{layer}.attention.output.dense", context.swapaxes(1, 2).reshape(x.shape))
        x = norm(f"{layer}.attention.output", fp(_steps.step(fp, "attention residual", x) + attended))
        inner = ACTIVATIONS[activation](fp, dense(f"{layer}.intermediate.dense", x))
        fed = dense(f"{layer}.output.dense", _steps.step(fp, "feed-forward activation", inner))
        x = result[f"layer_{index}"] = norm(f"{layer}.output", fp(_steps.step(fp, "feed-forward residual", x) + fed))

    if "masked-zeroed" in slip:
        x = x * (input_mask[..., None] != 0)
    pooled = dense("pooler.dense", x.mean(axis=1) if "mean-pooled" in slip else x[:, -("last-pooled" in slip)])
    if "linear-pooler" not in slip:
        tanh = partial(shortcuts.fast_tanh, fp) if "fast-tanh" in slip else fp.tanh
        pooled = _steps.activation(fp, "pooler", tanh, pooled)
    logits = dense("classifier", pooled)
    return {**result, "sequence": x, "pooled": pooled, "logits": logits, "probs": softmax(fp, logits)}


def _layers(weights: dict[str, Value]) -> int:
    return sum(name.endswith("attention.self.query.weight") for name in weights)


def outputs(input_mask: Array, weights: dict[str, Array], **_: Any) -> dict[str, Output]:
    states = Output(("batch", "token", "hidden"), padding=input_mask[..., None] == 0, optional=True)
    return {
        "embedding": states,
        **{f"layer_{index}": states for index in range(_layers(weights))},
        "sequence": states,
        "pooled": Output(("batch", "hidden"), optional=True),
        "logits": Output(("batch", "label")),
        "probs": Output(("batch", "label"), optional=True),
    }


def inputs(
    draw: Draw,
    batch: int = 3,
    length: int = 7,
    heads: int = 2,
    depth: int = 8,
    inner: int = 24,
    layers: int = 2,
    labels: int = 3,
    vocabulary: int = 70,
    segments: int = 2,
    mask: str = "right-padded",
    eps: float = 1e-12,
    activation: str = "gelu",
    values: str = "unit",
    focus: float = 1,  # scales the queries, so that each depends on a few of many tokens
) -> Arguments:
    hidden = heads * depth
    # Real embeddings are about this small, which is what makes epsilon matter.
    embedding_scale = 1e-4 if values == "tiny" else 0.02
    tables = {"word": vocabulary, "position": length + 3, "token_type": segments}
    weights = {
        f"embeddings.{name}_embeddings.weight": draw.normal(rows, hidden, scale=embedding_scale)
        for name, rows in tables.items()
    }

    def dense(name: str, rows: int, columns: int, gain: float = 1.0) -> None:
        weights[f"{name}.weight"] = draw.weight(rows, columns, gain=gain)
        weights[f"{name}.bias"] = draw.normal(rows, scale=0.3)

    def norm(name: str) -> None:
        weights[f"{name}.LayerNorm.weight"] = draw.normal(hidden, mean=1.0, scale=0.2)
        weights[f"{name}.LayerNorm.bias"] = draw.normal(hidden, scale=0.2)

    norm("embeddings")
    for layer in (f"encoder.layer.{index}" for index in range(layers)):
        dense(f"{layer}.attention.self.query", hidden, hidden, gain=60 if values == "saturating" else focus)
        for part in ("self.key", "self.value", "output.dense"):
            dense(f"{layer}.attention.{part}", hidden, hidden)
        norm(f"{layer}.attention.output")
        dense(f"{layer}.intermediate.dense", inner, hidden, gain=60 if values == "large-activations" else 1.5)
        dense(f"{layer}.output.dense", hidden, inner)
        norm(f"{layer}.output")
    dense("pooler.dense", hidden, hidden, gain=4 if values == "saturating-pooler" else 1)
    dense("classifier", labels, hidden, gain=200 if values == "large-logits" else 1)

    allowed = attention.draw_mask(draw, mask, batch, 1, length)
    input_ids = draw.rng.integers(vocabulary, size=(batch, length))
    input_ids[-1, -1], input_ids[0, 0] = vocabulary - 1, 0
    return {
        "input_ids": input_ids,
        "input_mask": np.ones_like(input_ids) if allowed is None else allowed[:, 0].astype(np.int64),
        "segment_ids": draw.rng.integers(segments, size=(batch, length)),
        "weights": weights,
        "num_heads": heads,
        "eps": eps,
        "activation": activation,
    }


def tags(mask: str = "right-padded", activation: str = "gelu", values: str = "unit", **_: Any) -> Iterator[str]:
    yield from attention.tags(mask, values)
    if activation == "gelu_tanh":
        yield "tanh-activation"


def _cubert_rows(arguments: Arguments) -> Arguments:
    def bits(*rows: str) -> Array:
        return np.array([[int(bit) for bit in row] for row in rows])

    return {
        "input_ids": np.arange(64).reshape(2, 32),
        "input_mask": bits("10011011100111001011101011101101", "00010000100010011100101011100100"),
        "segment_ids": bits("10000010101011001001001011000010", "01100101011011001110110011110010"),
    }


def _set(name: str, index: Any, value: int) -> Any:
    def edit(arguments: Arguments) -> Arguments:
        array = arguments[name].copy()
        array[index] = value
        return {name: array}

    return edit


def _logits(variant: Any) -> Any:
    return lambda fp, **arguments: {"logits": variant(fp, **arguments)["logits"]}


def _empty_rows(change: Any) -> Any:
    """Rows with no key get their logits from weights that `change(name, weight)` alters, and no mask."""

    def variant(fp: Arithmetic, input_mask: Array, weights: dict[str, Array], **arguments: Any) -> Arguments:
        empty = ~input_mask.any(axis=1, keepdims=True)
        run = partial(reference, fp, input_mask=input_mask | empty, **arguments)
        altered = {name: change(name, weight) for name, weight in weights.items()}
        return {"logits": np.where(empty, run(weights=altered)["logits"], run(weights=weights)["logits"])}

    return variant


def _zero_embedding(input_ids: Array, weights: dict[str, Array], **_: Any) -> Arguments:
    name = "embeddings.word_embeddings.weight"
    size = len(weights[name])
    return {
        "input_ids": np.where((input_ids < 0) | (input_ids >= size), size, input_ids),
        "weights": {**weights, name: np.pad(weights[name], [(0, 1), (0, 0)])},
    }


CASES = [
    Case(
        "origin-cubert",
        {"batch": 2, "length": 32, "mask": "holes", "labels": 1},
        tags=["origin"],
        edit=_cubert_rows,
        dtypes=WIDE,
    ),
    Case("right-padded"),
    Case("unmasked", {"mask": "none"}),
    Case("left-padded", {"mask": "left-padded"}),
    Case("holes", {"mask": "holes"}),
    Case("tanh-activation", {"activation": "gelu_tanh"}),
    Case(
        "tanh-activation-odd-heads", {"activation": "gelu_tanh", "heads": 3, "depth": 5, "mask": "holes"}, dtypes=WIDE
    ),
    Case("tanh-activation-holes", {"activation": "gelu_tanh", "mask": "holes"}, dtypes=WIDE),
    Case("three-segments", {"segments": 3, "layers": 1}),
    Case("large-epsilon", {"eps": 0.05}),
    Case("epsilon-beside-variance", {"eps": 1e-3}, dtypes=SINGLE),
    Case("odd-sizes", {"heads": 3, "depth": 5, "inner": 11, "layers": 3, "labels": 5}),
    Case("equal-sizes", {"batch": 8, "length": 8, "depth": 4, "inner": 8, "labels": 8, "mask": "holes"}),
    Case("one-layer", {"layers": 1, "mask": "holes"}),
    Case("one-row-one-head", {"batch": 1, "heads": 1, "layers": 1}),
    Case("one-token", {"length": 1}),
    Case("many-rows", {"batch": 65, "length": 3, "layers": 1}),
    Case("many-tokens", {"batch": 2, "length": 67, "layers": 1, "mask": "holes"}),
    Case("many-features", {"depth": 36, "inner": 67, "layers": 1, "labels": 65}),
    Case("tokens-past-512", {"batch": 1, "length": 531, "heads": 1, "layers": 1, "mask": "holes", "focus": 3}),
    Case("head-size-64", {"batch": 5, "depth": 64, "layers": 1}),
    Case("head-size-128", {"batch": 5, "heads": 1, "depth": 128, "layers": 1}),
    Case("many-words", {"vocabulary": 65_601, "depth": 2, "layers": 1}),
    Case("large-activations", {"values": "large-activations", "layers": 1}, dtypes=SINGLE),
    Case(
        "large-tanh-activations",
        {"values": "large-activations", "layers": 1, "activation": "gelu_tanh", "heads": 3, "inner": 67},
        dtypes=SINGLE,
    ),
    Case("many-layers", {"batch": 2, "length": 4, "depth": 4, "layers": 11}),
    Case("tiny-embeddings", {"values": "tiny"}, dtypes=WIDE),
    Case("saturating", {"values": "saturating", "layers": 1}, dtypes=WIDE),
    Case("large-logits", {"values": "large-logits", "layers": 1}, dtypes=WIDE),
    Case("saturating-pooler", {"values": "saturating-pooler", "batch": 9, "layers": 1}, dtypes=SINGLE),
]

_outside = {
    "embeds it as zeros": _logits(changed(reference, _zero_embedding)),
    "clips it": _logits(altered(reference, input_ids=lambda input_ids: input_ids.clip(0, 69))),
    "wraps around": _logits(altered(reference, input_ids=lambda input_ids: input_ids % 70)),
}
OPEN = [
    Case(
        "fully-masked-row",
        kind="open",
        dtypes=SINGLE,
        edit=_set("input_mask", 1, 0),
        conventions={
            "zeros": _empty_rows(lambda name, weight: 0 * weight if ".value." in name else weight),
            "NaN": _empty_rows(lambda name, weight: np.nan * weight),
            "mean of the values": _empty_rows(lambda name, weight: 0 * weight if ".query." in name else weight),
            "attends to every key": _logits(partial(reference, penalty=-1e4)),
        },
    ),
    Case("id-above-vocabulary", kind="open", dtypes=SINGLE, edit=_set("input_ids", (1, 0), 73), conventions=_outside),
    Case("id-negative", kind="open", dtypes=SINGLE, edit=_set("input_ids", (1, 0), -2), conventions=_outside),
]


def _with_weights(change: Any) -> Any:
    return altered(reference, weights=lambda weights: {name: change(name, w) for name, w in weights.items()})


def _transposed(name: str, weight: Array) -> Array:
    return weight.T if "embeddings" not in name and weight.ndim == 2 and len(weight) == len(weight.T) else weight


_RELU: Arguments = {"choice": "relu", "setting": "activation", "what": "ReLU, the default of most encoder layers"}
MISTAKES = [
    known("tanh-gelu", forced(reference, activation="gelu_tanh")),
    known("erf-gelu", forced(reference, activation="gelu"), right='the tanh form for "gelu_tanh"'),
    known("{choice}-{setting}", forced(reference, activation="relu"), right="GELU", **_RELU),
    *normalising.norm_mistakes(reference, "LayerNorm"),
    # A row that saw every token now sees none.
    known(
        "mask-inverted",
        altered(reference, input_mask=lambda input_mask: 1 - input_mask),
        rule="here 1 means attend",
        nan_is_open=True,
    ),
    known("mask-ignored", altered(reference, input_mask=np.ones_like), use="hide the keys where input_mask is 0"),
    known("mask-read-as-length", altered(reference, input_mask=mask_as_length)),
    known("mask-added-to-scores", partial(reference, penalty=-1.0)),
    known("masked-positions-zeroed", partial(reference, slip="masked-zeroed")),
    known("attention-scale-missing", partial(reference, scale=1.0)),
    known(
        "attention-scale-by-hidden-size",
        changed(reference, lambda weights, **_: {"scale": len(weights["pooler.dense.bias"]) ** -0.5}),
    ),
    known("segments-ignored", altered(reference, segment_ids=lambda segment_ids: 0 * segment_ids)),
    known(
        "weights-transposed",
        _with_weights(_transposed),
        how="of each square layer is transposed",
        layout=": it arrives as [out, in]",
    ),
    known(
        "attention-biases-dropped",
        _with_weights(lambda name, weight: 0 * weight if ".self." in name and name.endswith("bias") else weight),
    ),
    known("pooler-without-tanh", partial(reference, slip="linear-pooler")),
    switched("fast-tanh", reference, tanh="The pooler's tanh"),
]

SPEC = Spec(
    name="bert",
    family="bert",
    summary="A BERT classifier, from token ids to logits",
    inputs=inputs,
    reference=reference,
    outputs=outputs,
    domain=domain,
    batch_axes=lambda **_: dict.fromkeys(["input_ids", "input_mask", "segment_ids"], 0),
    cases=[*CASES, *OPEN],
    mistakes=MISTAKES,
    rare_mistakes=[
        *normalising.rare_norm_mistakes(reference),
        *softmax_mistakes(reference),
        *(known("positions-shifted", partial(reference, first_position=n), by=n, right="from 0") for n in (1, 2)),
        known("pooler-reads-mean", partial(reference, slip="mean-pooled")),
        known("pooler-reads-last-token", partial(reference, slip="last-pooled")),
        known("mask-constant-overflows-float16", partial(reference, times_mask=-np.inf)),
    ],
    space={
        "batch": range(1, 6),
        "length": range(1, 40),
        "heads": range(1, 5),
        "depth": range(4, 17),
        "inner": range(1, 40),
        "layers": range(1, 4),
        "labels": range(1, 6),
        "mask": ["none", "right-padded", "left-padded", "holes"],
        "eps": [1e-12, 1e-5, 0.05],
        "activation": ["gelu", "gelu_tanh"],
    },
    tags=tags,
)
