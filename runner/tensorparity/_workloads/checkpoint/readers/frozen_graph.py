"""The weights in a frozen TensorFlow graph of cuBERT's layout, under transformers' names."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from tensorparity._workloads.readers.arrays import CHECKPOINTS
from tensorparity._workloads.readers.files import first_bytes
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import numpy_dtype
from tensorparity_core.errors import UsageError

_MOST_BYTES = 2**31  # protobuf's limit for a message
_DTYPES = {1: "float32", 2: "float64", 14: "bfloat16", 19: "float16"}  # by their number in TensorFlow's DataType
_ENDINGS = {"kernel": "weight", "gamma": "weight", "beta": "bias"}
_WEIGHT = re.compile(
    r"""
    (?:^|/)  # after any scope
    ( bert/(?:embeddings|encoder|pooler)/.*(?:_embeddings|/kernel|/bias|/gamma|/beta)
    | output_weights
    | output_bias
    )$
    """,
    re.VERBOSE,
)


def read(path: Path) -> tuple[dict[str, Array], str]:
    """The weights, and the name of the activation."""
    from google.protobuf.message import DecodeError

    from tensorparity._workloads.checkpoint.readers.graph_def import GraphDef

    first_bytes(path, _MOST_BYTES)
    try:
        nodes = GraphDef.FromString(path.read_bytes()).node
        weights = _weights(path, nodes)
    except (DecodeError, ValueError) as error:
        raise UsageError(
            f"{path} is truncated, or is no frozen TensorFlow graph ({error}). "
            "Name a binary GraphDef with constant weights, a folder with safetensors, or a Hugging Face model."
        ) from None
    if not weights:
        raise UsageError(
            f"{path} has no constant such as bert/embeddings/word_embeddings, so it is no frozen BERT in cuBERT's "
            "layout. Freeze a SavedModel first, with convert_variables_to_constants."
        )
    uses_tanh = any(node.op == "Tanh" and "/intermediate/" in node.name for node in nodes)
    return weights, "gelu_tanh" if uses_tanh else "gelu"


def original_name(name: str) -> str:
    """The graph's name for the weight that transformers calls `name`."""
    if name.startswith("classifier."):
        return "output_weights" if name.endswith("weight") else "output_bias"
    scoped = name.replace("layer.", "layer_").replace(".", "/")
    scope, _, ending = scoped.rpartition("/")
    if scope.endswith("_embeddings"):
        return f"bert/{scope}"
    if scope.endswith("LayerNorm"):
        return f"bert/{scope}/gamma" if ending == "weight" else f"bert/{scope}/beta"
    return f"bert/{scope}/kernel" if ending == "weight" else f"bert/{scope}/bias"


def _transformers_name(name: str) -> str:
    """The inverse of `original_name`."""
    if name.startswith("output_"):
        return "classifier.weight" if name == "output_weights" else "classifier.bias"
    dotted = name.removeprefix("bert/").replace("layer_", "layer.").replace("/", ".")
    if dotted.endswith("_embeddings"):
        return f"{dotted}.weight"
    module, _, ending = dotted.rpartition(".")
    return f"{module}.{_ENDINGS.get(ending, ending)}"


def _weights(path: Path, nodes: Any) -> dict[str, Array]:
    constants = [node for node in nodes if node.op == "Const" and _WEIGHT.search(node.name)]
    CHECKPOINTS.check(path, {node.name: math.prod(_shape(_tensor(node))) for node in constants})

    weights: dict[str, Array] = {}
    for node in constants:
        array = _array(path, node)
        if node.name.endswith("kernel"):
            array = np.ascontiguousarray(array.T)
        unscoped = _WEIGHT.findall(node.name)[0]
        name = _transformers_name(unscoped)
        if name in weights and not np.array_equal(weights[name], array):
            raise UsageError(
                f"{path} has {unscoped} twice with different values, the second time as {node.name}. "
                "Freeze a graph of one model."
            )
        weights[name] = array
    return weights


def _tensor(node: Any) -> Any:
    for attribute in node.attr:
        if attribute.key == "value" and attribute.value.HasField("tensor"):
            return attribute.value.tensor
    raise ValueError(f"{node.name} has no value")


def _shape(tensor: Any) -> list[int]:
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if any(size < 0 for size in shape):
        raise ValueError("a constant has an unknown size")
    return shape


def _array(path: Path, node: Any) -> Array:
    tensor = _tensor(node)
    if tensor.dtype not in _DTYPES:
        raise UsageError(f"{path}: {node.name} does not hold floats. Freeze the graph without quantising it.")
    dtype = numpy_dtype(_DTYPES[tensor.dtype])
    shape = _shape(tensor)
    content = tensor.tensor_content
    if content:
        return np.frombuffer(content, dtype).reshape(shape).copy()

    # Otherwise the values are listed. The last one stands for all that follow, and an empty list for zeros.
    if dtype == np.float32:
        values = np.array(tensor.float_val, dtype)
    elif dtype == np.float64:
        values = np.array(tensor.double_val, dtype)
    else:
        bits = np.array(tensor.half_val, np.int32)
        values = bits.astype(np.uint16).view(dtype)
    if values.size == 0:
        return np.zeros(shape, dtype)
    return np.pad(values, (0, math.prod(shape) - values.size), mode="edge").reshape(shape)
