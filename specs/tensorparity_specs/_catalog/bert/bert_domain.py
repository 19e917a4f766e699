"""Which weights and inputs make a valid call of bert."""

import re
from collections.abc import Iterator
from typing import Any

from tensorparity_core.dtypes import Array
from tensorparity_specs._domain import shapes, within


def weight_shapes(layers: int) -> dict[str, str]:
    """H is the hidden size, and F that of the feed-forward block."""
    matrices = {"embeddings.LayerNorm": "H"}
    for layer in (f"encoder.layer.{index}" for index in range(layers)):
        parts = dict.fromkeys(("self.query", "self.key", "self.value", "output.dense"), "H H") | {
            "output.LayerNorm": "H"
        }
        matrices |= {f"{layer}.attention.{name}": axes for name, axes in parts.items()}
        parts = {"intermediate.dense": "F H", "output.dense": "H F", "output.LayerNorm": "H"}
        matrices |= {f"{layer}.{name}": axes for name, axes in parts.items()}
    matrices |= {"pooler.dense": "H H", "classifier": "labels H"}
    tables = {"word": "words", "position": "positions", "token_type": "segments"}
    found = {f"embeddings.{name}_embeddings.weight": f"{rows} H" for name, rows in tables.items()}
    for name, axes in matrices.items():
        found |= {f"{name}.weight": axes, f"{name}.bias": axes.split()[0]}
    return found


def domain(weights: dict[str, Array], num_heads: int, eps: float, **a: Any) -> Iterator[str]:
    numbers = [int(name.split(".")[2]) for name in weights if re.match(r"encoder\.layer\.\d{1,4}\.", name)]
    wanted = weight_shapes(max(numbers, default=0) + 1)
    yield from (f"the tensor {name} is missing" for name in wanted if name not in weights)
    yield from (f"the tensor {name} is no part of BERT" for name in weights if name not in wanted)
    yield from shapes(weights, None, **wanted)
    words, positions, segments = (weights[name] for name in list(wanted)[:3])
    if num_heads < 1 or words.shape[1] % num_heads:
        yield f"the hidden size {words.shape[1]} cannot be split into {num_heads} heads"
    yield from within("eps", eps, 0)
    yield from shapes(a, input_ids="B S", input_mask="B S", segment_ids="B S")
    yield from within("the length", a["input_ids"].shape[1], 1, len(positions), "the model's positions")
    yield from within("input_ids", a["input_ids"], 0, len(words) - 1, "the model's vocabulary")
    yield from within("segment_ids", a["segment_ids"], 0, len(segments) - 1, "the model's token types")
    yield from within("input_mask", a["input_mask"], 0, 1)
    yield from within("input_mask.sum(axis=1)", a["input_mask"].sum(axis=1), 1, why="no token, no standard answer")
