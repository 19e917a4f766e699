"""A BERT checkpoint, whatever its names and heads, as the arguments of the bert spec."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from tensorparity._workloads.checkpoint.readers import frozen_graph
from tensorparity._workloads.readers import arrays
from tensorparity._workloads.readers.files import first_bytes
from tensorparity._workloads.readers.hub import HubFiles, is_hub_name
from tensorparity._workloads.readers.model_files import ModelFiles
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed
from tensorparity_reports.results.model import Head
from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Resident

_ACTIVATIONS = {  # the spec's name for each hidden_act
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_python_tanh": "gelu_tanh",
    "gelu_tanh": "gelu_tanh",
}
_WEIGHT = re.compile(
    r"(?:bert\.)?((?:embeddings|encoder|pooler|classifier|qa_outputs)\.(?:.*\.)?)(weight|bias|gamma|beta)"
)
_OLD_ENDINGS = {"gamma": "weight", "beta": "bias"}
_USUAL_EXTRA = re.compile(r"^cls\.|(position|token_type)_ids$")  # pre-training heads and buffers
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
_SIZES = {  # for each size in a configuration, the tensor and the axis that have it
    "vocab_size": (WORD_EMBEDDINGS, 0),
    "hidden_size": (WORD_EMBEDDINGS, 1),
    "max_position_embeddings": ("embeddings.position_embeddings.weight", 0),
    "type_vocab_size": ("embeddings.token_type_embeddings.weight", 0),
    "intermediate_size": ("encoder.layer.0.intermediate.dense.weight", 0),
}


class _Config(msgspec.Struct):
    model_type: str = "bert"  # Google's original configurations leave it out
    architectures: list[str] | None = None
    num_hidden_layers: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None = None
    num_attention_heads: int | None = None
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    position_embedding_type: str | None = None
    is_decoder: bool = False
    problem_type: str | None = None
    id2label: dict[str, Any] | None = None


@dataclass(frozen=True)
class Checkpoint:
    source: str  # a name on the Hub, or an absolute path
    files: ModelFiles | None  # None for a frozen graph
    weights: dict[str, Array]  # all that the spec takes: zeros stand in for what the model lacks
    settings: Arguments  # the spec's num_heads, eps and activation
    head: Head
    pooler: bool
    token_head: tuple[Array, Array] | None  # its weight and bias
    labels: list[str]
    thresholded: bool  # each logit decides its own label, by its sign

    @property
    def layers(self) -> int:
        return _layers(self.weights)

    @property
    def outputs(self) -> list[str]:
        """The spec's outputs that the model really has."""
        outputs = ["embedding", *(f"layer_{n}" for n in range(self.layers)), "sequence"]
        if self.pooler:
            outputs.append("pooled")
        if self.head == "sequence":
            outputs.append("logits")
            if len(self.labels) > 1:
                outputs.append("probs")
        return outputs

    def size(self, name: str) -> int:
        """A size such as hidden_size, as the weights have it."""
        tensor, axis = _SIZES[name]
        return int(self.weights[tensor].shape[axis])

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.settings).encode())
        for array in (*self.weights.values(), *(self.token_head or ())):
            digest.update(array.view(np.uint8).data)
        return digest.hexdigest()[:32]

    def in_dtype(self, dtype: str) -> Resident:
        return Resident({name: arrays.converted(name, array, dtype) for name, array in self.weights.items()})


def load(
    source: str,
    heads: int | None,
    spec: Spec,
    download: bool,
    announce: Callable[[str], None],
    warn: Callable[[str], None],
) -> Checkpoint:
    """The model in a folder, a safetensors file or a frozen graph, or on the Hub. `heads` is the value of --heads."""
    if is_hub_name(source):
        return _from_files(HubFiles(source, download, announce), None, heads, spec, warn)
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if path.is_dir():
        return _from_files(ModelFiles(str(path)), None, heads, spec, warn)
    start = first_bytes(path, arrays.CHECKPOINTS.file_bytes)
    if path.suffix == ".safetensors" or arrays.is_safetensors(start):
        return _from_files(ModelFiles(str(path.parent)), path, heads, spec, warn)
    is_torch_archive = start.startswith(arrays.ZIP_START) and path.suffix != ".npz"
    if is_torch_archive or start.startswith(arrays.PICKLE_START):
        raise arrays.pickle_refusal(path)
    return _from_graph(path, heads, spec, warn)


def _from_graph(path: Path, heads: int | None, spec: Spec, warn: Callable[[str], None]) -> Checkpoint:
    weights, activation = frozen_graph.read(path)
    if heads is None:
        raise UsageError("A frozen graph does not say how many attention heads it has. Add --heads N.")
    head: Head = "none"
    if "classifier.weight" in weights:
        weights.setdefault("classifier.bias", np.zeros(weights["classifier.weight"].shape[:1], np.float32))
        if "pooler.dense.weight" in weights:
            head = "sequence"
        else:
            warn("The graph has a classifier and no pooler, which is no BERT head. Only its encoder is checked.")
    config = _Config(num_attention_heads=heads, hidden_act=activation)
    return _assemble(str(path), None, weights, config, head, spec)


def _from_files(
    files: ModelFiles, weights_file: Path | None, heads: int | None, spec: Spec, warn: Callable[[str], None]
) -> Checkpoint:
    """`weights_file` is given if the user named one file of the folder."""
    source = str(weights_file or files.source)
    stated = _stated_config(files)
    config = _config(source, stated)
    if heads and config.num_attention_heads not in (None, heads):
        raise UsageError(f"--heads is {heads}, and the model's config.json says {config.num_attention_heads}. Drop it.")
    config.num_attention_heads = heads or config.num_attention_heads
    if stated.get("auto_map"):
        warn("The model has code of its own (auto_map), which is not run. It is checked as a plain BERT.")

    paths = [weights_file] if weights_file else files.weights()
    weights = _read_weights(paths, warn)
    _check_sizes(source, stated, weights)
    return _assemble(source, files, weights, config, _head(config, weights), spec)


def _stated_config(files: ModelFiles) -> dict[str, Any]:
    stated = files.settings("config.json") or files.settings("bert_config.json")
    if stated is not None:
        return stated
    graphs = list(Path(files.source).glob("*.pb"))
    if graphs:
        raise UsageError(f"{files.source} has no config.json. For a frozen graph, name the file: {graphs[0]}")
    files.weights()  # raises if the weights are missing or pickled, which is the more useful message
    raise UsageError(f"{files.source} has no config.json. Save the model with transformers' save_pretrained.")


def _read_weights(paths: list[Path], warn: Callable[[str], None]) -> dict[str, Array]:
    """BERT's tensors in these files, under the spec's names."""
    weights: dict[str, Array] = {}
    unknown = []

    def wanted(name: str) -> bool:
        if _WEIGHT.fullmatch(name):
            return True
        if not _USUAL_EXTRA.search(name):
            unknown.append(name)
        return False

    for path in paths:
        for saved_name, array in arrays.read(path, arrays.CHECKPOINTS, wanted).items():
            name = _spec_name(saved_name)
            if name not in weights:
                weights[name] = array
            elif not np.array_equal(weights[name], array):
                raise UsageError(f"{path} has {name} twice, under different names and with different values. Keep one.")
        arrays.CHECKPOINTS.check(path.parent, {name: array.size for name, array in weights.items()})
    if unknown and WORD_EMBEDDINGS in weights:
        warn(f"These tensors are no part of BERT or its usual heads, and are left out: {listed(unknown)}.")
    return weights


def _spec_name(saved_name: str) -> str:
    module, ending = _WEIGHT.findall(saved_name)[0]
    return str(module.replace("qa_outputs", "classifier") + _OLD_ENDINGS.get(ending, ending))


def _check_sizes(source: str, stated: dict[str, Any], weights: dict[str, Array]) -> None:
    for key, (name, axis) in _SIZES.items():
        if name not in weights or weights[name].ndim != 2:  # the spec's domain reports that
            continue
        shape = weights[name].shape
        if stated.get(key) not in (None, shape[axis]):
            raise UsageError(
                f"{source}: {name} has shape {list(shape)}, and config.json has {key} = {stated[key]}. "
                "Use the configuration that was saved with these weights."
            )


def _config(source: str, stated: dict[str, Any]) -> _Config:
    if stated.get("model_type", "bert") != "bert":
        raise UsageError(
            f"{source} is not BERT: its model_type is {stated['model_type']!r}. Name a model of type 'bert'."
        )
    try:
        config = msgspec.convert(stated, _Config)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: config.json is wrong: {error}. Correct it.") from None
    others = [name for name in config.architectures or () if not name.startswith("Bert")]
    if others and "model_type" not in stated:
        raise UsageError(f"{source} is not BERT: its architecture is {others[0]}. Name a model of type 'bert'.")
    if config.hidden_act not in _ACTIVATIONS:
        raise UsageError(f"{source} has the unsupported activation {config.hidden_act!r}. Only GELU, erf or tanh, is.")
    if config.position_embedding_type not in (None, "absolute"):
        raise UsageError(
            f"{source} has the unsupported position embedding {config.position_embedding_type!r}. Only 'absolute' is."
        )
    if config.is_decoder:
        raise UsageError(f"{source} is a decoder (is_decoder), whose attention is causal. Only encoders are supported.")
    return config


def _head(config: _Config, weights: dict[str, Array]) -> Head:
    """The architecture's name decides before the tensors do, since a token classifier may carry an unused pooler."""
    architecture = " ".join(config.architectures or ())
    if re.search("TokenClassification|QuestionAnswering", architecture):
        return "token"
    if re.search("SequenceClassification|MultipleChoice", architecture):
        return "sequence"
    if "classifier.weight" not in weights:
        return "none"
    return "sequence" if "pooler.dense.weight" in weights else "token"


def _assemble(
    source: str, files: ModelFiles | None, found: dict[str, Array], config: _Config, head: Head, spec: Spec
) -> Checkpoint:
    """Checks the weights that were found, and adds zeros for a pooler or a classifier that the model does not use."""
    if config.num_attention_heads is None:
        raise UsageError(f"{source}: config.json has no num_attention_heads. Add --heads N.")
    settings = {
        "num_heads": config.num_attention_heads,
        "eps": config.layer_norm_eps,
        "activation": _ACTIVATIONS[config.hidden_act],
    }
    has_pooler = any(name.startswith("pooler.") for name in found)
    uses_pooler = head == "sequence" or (head == "none" and has_pooler)
    hidden = _hidden_size(found)
    weights = dict(found)
    if not uses_pooler:
        weights |= _zero_layer("pooler.dense", hidden, hidden)
    if head == "none":
        weights |= _zero_layer("classifier", 1, hidden)

    problem = next(_problems(weights, config, settings, spec), None)
    if problem:
        if files is None:
            problem = _in_graph_terms(problem)
        raise UsageError(f"{source}: {problem}. Check that it is a whole BERT checkpoint, saved with its own settings.")

    labels = []
    if head != "none":
        names = config.id2label or {}
        labels = [str(names.get(str(n), n)) for n in range(len(weights["classifier.bias"]))]
    token_head = None
    if head == "token":  # tensorparity applies it, so the backends do not get it
        token_head = weights["classifier.weight"], weights["classifier.bias"]
        weights |= _zero_layer("classifier", 1, hidden)
    return Checkpoint(
        source=source,
        files=files,
        weights=dict(sorted(weights.items())),
        settings=settings,
        head=head,
        pooler=uses_pooler,
        token_head=token_head,
        labels=labels,
        thresholded=len(labels) == 1 or config.problem_type == "multi_label_classification",
    )


def _hidden_size(weights: dict[str, Array]) -> int:
    embeddings = weights.get(WORD_EMBEDDINGS)
    if embeddings is None or embeddings.ndim == 0:
        return 1  # any size will do, as the spec's domain refuses these weights
    return int(embeddings.shape[-1])


def _zero_layer(name: str, outputs: int, inputs: int) -> dict[str, Array]:
    return {f"{name}.weight": np.zeros((outputs, inputs), np.float32), f"{name}.bias": np.zeros(outputs, np.float32)}


def _in_graph_terms(problem: str) -> str:
    """The same message, with the names that the weights have in a frozen graph."""
    renamed = re.sub(r"\b[\w.]+\.(?:weight|bias)\b", lambda name: frozen_graph.original_name(name[0]), problem)
    if "kernel has shape" in renamed:
        return f"{renamed} (kernels are shown transposed)"
    return renamed


def _problems(weights: dict[str, Array], config: _Config, settings: Arguments, spec: Spec) -> Iterator[str]:
    assert spec.domain
    zero, one = np.zeros((1, 1), np.int64), np.ones((1, 1), np.int64)
    yield from spec.domain(weights=weights, **settings, input_ids=zero, input_mask=one, segment_ids=zero)
    layers = _layers(weights)
    stated = config.num_hidden_layers or layers
    if stated > layers:
        yield f"the tensors of encoder.layer.{layers} are missing, as config.json has {stated} layers"
    if stated < layers:
        yield f"it has {layers} layers, and config.json has num_hidden_layers = {stated}"
    for name, array in weights.items():
        if array.dtype.name not in FLOATS:
            yield f"{name} has dtype {array.dtype.name}, and quantised models are not supported"
        if not np.isfinite(array).all():
            yield f"{name} holds NaN or infinity"


def _layers(weights: dict[str, Array]) -> int:
    return sum(name.endswith("attention.self.query.weight") for name in weights)
