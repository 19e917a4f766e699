"""The constants of a frozen TensorFlow graph in cuBERT's layout, under transformers' names.

The few fields that it takes are read straight from the protobuf encoding, which spares the host TensorFlow.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tensorparity._workloads.readers.arrays import CHECKPOINTS
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import numpy_dtype
from tensorparity_core.errors import UsageError

_DTYPES = {1: ("float32", 5), 2: ("float64", 6), 19: ("float16", 13), 14: ("bfloat16", 13)}  # with their *_val field
_ENDINGS = {"kernel": "weight", "gamma": "weight", "beta": "bias"}
_WEIGHT = re.compile(
    r"(?:^|/)(?:bert/((?:embeddings|encoder|pooler)/.*(?:_embeddings|/kernel|/bias|/gamma|/beta))|(output_weights|output_bias))$"
)


def read(path: Path) -> tuple[dict[str, Array], str]:
    """The weights, and the activation."""
    weights, activation = {}, "gelu"
    try:
        for node in map(_fields, _fields(memoryview(path.read_bytes()))[1]):
            name, op = (bytes(node[number][0]).decode() for number in (1, 2))
            if op == "Tanh" and "/intermediate/" in name:
                activation = "gelu_tanh"
            if op == "Const" and (match := _WEIGHT.search(name)):
                value = next(entry[2][0] for entry in map(_fields, node[5]) if entry[1][0] == b"value")
                tensor = _tensor(path, name, _fields(_fields(value)[8][0]))
                weights[_renamed(match[1] or match[2])] = (
                    np.ascontiguousarray(tensor.T) if name.endswith("kernel") else tensor
                )
    except (ValueError, IndexError, TypeError, StopIteration) as error:
        raise UsageError(
            f"{path} is truncated, or is no frozen TensorFlow graph ({error}). "
            "Name a binary GraphDef with constant weights, a folder with safetensors, or a Hugging Face model."
        ) from None
    if not weights:
        raise UsageError(
            f"{path} has no constant such as bert/embeddings/word_embeddings, so it is no frozen BERT in cuBERT's "
            "layout. Freeze a SavedModel first, with convert_variables_to_constants."
        )
    return weights, activation


def original_name(name: str) -> str:
    """Of a weight, in the graph."""
    if name.startswith("classifier."):
        return "output_weights" if name.endswith("weight") else "output_bias"
    stem, _, ending = name.replace("layer.", "layer_").replace(".", "/").rpartition("/")
    if stem.endswith("_embeddings"):
        return f"bert/{stem}"
    endings = (
        {"weight": "gamma", "bias": "beta"} if stem.endswith("LayerNorm") else {"weight": "kernel", "bias": "bias"}
    )
    return f"bert/{stem}/{endings[ending]}"


def _renamed(name: str) -> str:
    if name.startswith("output_"):
        return "classifier.weight" if name == "output_weights" else "classifier.bias"
    *parts, last = name.replace("layer_", "layer/").split("/")
    return ".".join([*parts, f"{last}.weight" if last.endswith("_embeddings") else _ENDINGS.get(last, last)])


def _tensor(path: Path, name: str, fields: dict[int, list[Any]]) -> Array:
    if (code := sum(fields[1])) not in _DTYPES:
        raise UsageError(f"{path}: {name} does not hold floats. Freeze the graph without quantising it.")
    dtype, listed_in = numpy_dtype(_DTYPES[code][0]), _DTYPES[code][1]
    shape = [sum(_fields(axis)[1]) for axes in fields[2] for axis in _fields(axes)[2]]
    CHECKPOINTS.check(path, {name: math.prod(shape)})
    if fields[4]:
        return np.frombuffer(fields[4][0], dtype).reshape(shape).copy()
    # A tensor of one element, or of equal ones, is listed instead, and its last value stands for the rest.
    if listed_in == 13:
        bits = [n for part in fields[13] for n in ([part] if isinstance(part, int) else _varints(part))]
        values = np.array(bits, np.uint16).view(dtype)
    else:
        values = np.frombuffer(b"".join(fields[listed_in]), dtype)
    values = values if values.size else np.zeros(1, dtype)
    return np.pad(values, (0, math.prod(shape) - len(values)), mode="edge").reshape(shape)


def _fields(message: memoryview) -> dict[int, list[Any]]:
    """By number: integers for varints, and views for the rest."""
    found: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        if tag < 8 or tag & 7 not in (0, 1, 2, 5):
            raise ValueError("not a protobuf message")
        size, at = _varint(message, at) if tag & 7 in (0, 2) else (8 if tag & 7 == 1 else 4, at)
        if not tag & 7:
            found[tag >> 3].append(size)
            continue
        if at + size > len(message):
            raise ValueError("a field runs past the end")
        found[tag >> 3].append(message[at : at + size])
        at += size
    return found


def _varints(packed: memoryview) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield value & 0xFFFF


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, at + count + 1
    raise ValueError("a number runs past the end")
