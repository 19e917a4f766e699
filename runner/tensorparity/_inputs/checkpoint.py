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

from tensorparity._inputs import arrays, frozen_graph
from tensorparity._inputs.files import first_bytes
from tensorparity._inputs.model_files import HubFiles, ModelFiles, is_hub_name
from tensorparity_reports._arrays import Array
from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import Head
from tensorparity_reports._text import listed
from tensorparity_specs import Spec
from tensorparity_specs._dtypes import FLOATS
from tensorparity_specs._evaluation import Resident
from tensorparity_specs._spec import Arguments

_ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_tanh"), "gelu_tanh"),
}
_USED = re.compile(
    r"(?:bert\.)?((?:embeddings|encoder|pooler|classifier|qa_outputs)\.(?:.*\.)?)(weight|bias|gamma|beta)"
)
_WORDS = "embeddings.word_embeddings.weight"
_SIZES = {  # where each size of a configuration shows
    "vocab_size": (_WORDS, 0),
    "hidden_size": (_WORDS, 1),
    "max_position_embeddings": ("embeddings.position_embeddings.weight", 0),
    "type_vocab_size": ("embeddings.token_type_embeddings.weight", 0),
    "intermediate_size": ("encoder.layer.0.intermediate.dense.weight", 0),
}


class _Config(msgspec.Struct):
    model_type: str = "bert"  # the first configurations have none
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
    files: ModelFiles | None
    weights: dict[str, Array]  # all that the spec takes: zeros stand in for what the model lacks
    settings: Arguments  # the spec's num_heads, eps and activation
    head: Head
    pooler: bool
    token_head: tuple[Array, Array] | None
    labels: list[str]
    thresholded: bool  # each logit decides its own label, by its sign

    @property
    def layers(self) -> int:
        return _layers(self.weights)

    @property
    def outputs(self) -> list[str]:
        """Those of the spec that the model really has."""
        classified = ["logits", *["probs"] * (len(self.labels) > 1)] if self.head == "sequence" else []
        return [
            "embedding",
            *(f"layer_{n}" for n in range(self.layers)),
            "sequence",
            *["pooled"] * self.pooler,
            *classified,
        ]

    def size(self, name: str) -> int:
        """By its name in a configuration."""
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
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if is_hub_name(source):
        return _from_files(HubFiles(source, download, announce), None, heads, spec, warn)
    if path.is_dir():
        return _from_files(ModelFiles(str(path)), None, heads, spec, warn)
    start = first_bytes(path, arrays.CHECKPOINTS.file_bytes)
    if path.suffix == ".safetensors" or start[8:9] == b"{":
        return _from_files(ModelFiles(str(path.parent)), path, heads, spec, warn)
    if start.startswith(b"\x80") or (start.startswith(b"PK") and path.suffix != ".npz"):
        raise arrays.pickle_refusal(path)

    weights, activation = frozen_graph.read(path)
    if heads is None:
        raise UsageError("A frozen graph does not say how many attention heads it has. Add --heads N.")
    pooler, labelled = "pooler.dense.weight" in weights, "classifier.weight" in weights
    if labelled and not pooler:
        warn("The graph has a classifier and no pooler, which is no BERT head. Only its encoder is checked.")
    if labelled:
        weights.setdefault("classifier.bias", np.zeros(weights["classifier.weight"].shape[:1], np.float32))
    config = _Config(num_attention_heads=heads, hidden_act=activation)
    return _completed(str(path), None, weights, config, "sequence" if labelled and pooler else "none", spec)


def _from_files(
    files: ModelFiles, only: Path | None, heads: int | None, spec: Spec, warn: Callable[[str], None]
) -> Checkpoint:
    source = str(only or files.source)
    if (stated := files.settings("config.json") or files.settings("bert_config.json")) is None:
        if graph := next(Path(files.source).glob("*.pb"), None):
            raise UsageError(f"{files.source} has no config.json. For a frozen graph, name the file: {graph}")
        files.weights()  # whose complaint matters more
        raise UsageError(f"{files.source} has no config.json. Save the model with transformers' save_pretrained.")
    config = _config(source, stated)
    if heads and config.num_attention_heads not in (None, heads):
        raise UsageError(f"--heads is {heads}, and the model's config.json says {config.num_attention_heads}. Drop it.")
    config.num_attention_heads = heads or config.num_attention_heads

    if stated.get("auto_map"):
        warn("The model has code of its own (auto_map), which is not run. It is checked as a plain BERT.")
    weights = _tensors([only] if only else files.weights(), warn)
    for key, (name, axis) in _SIZES.items():
        if name in weights and weights[name].ndim == 2 and stated.get(key) not in (None, weights[name].shape[axis]):
            raise UsageError(
                f"{source}: {name} has shape {list(weights[name].shape)}, and config.json has {key} = {stated[key]}. "
                "Use the configuration that was saved with these weights."
            )
    return _completed(source, files, weights, config, _head(config, weights), spec)


def _tensors(paths: list[Path], warn: Callable[[str], None]) -> dict[str, Array]:
    weights: dict[str, Array] = {}
    others = []

    def wanted(name: str) -> bool:
        if not (used := bool(_USED.fullmatch(name))) and not re.search(r"^cls\.|(position|token_type)_ids$", name):
            others.append(name)
        return used

    for path in paths:
        for saved, array in arrays.read(path, arrays.CHECKPOINTS, wanted).items():
            stem, ending = _USED.findall(saved)[0]
            name = stem.replace("qa_outputs", "classifier") + {"gamma": "weight", "beta": "bias"}.get(ending, ending)
            if weights.setdefault(name, array) is not array and not np.array_equal(weights[name], array):
                raise UsageError(f"{path} has {name} twice, under different names and with different values. Keep one.")
        arrays.CHECKPOINTS.check(path.parent, {name: array.size for name, array in weights.items()})
    if others and _WORDS in weights:
        warn(f"These tensors are no part of BERT or its usual heads, and are left out: {listed(others)}.")
    return weights


def _config(source: str, stated: dict[str, Any]) -> _Config:
    if stated.get("model_type", "bert") != "bert":
        raise UsageError(
            f"{source} is not BERT: its model_type is {stated['model_type']!r}. Name a model of type 'bert'."
        )
    try:
        config = msgspec.convert(stated, _Config)
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: config.json is wrong: {error}. Correct it.") from None
    if "model_type" not in stated and (other := [a for a in config.architectures or () if not a.startswith("Bert")]):
        raise UsageError(f"{source} is not BERT: its architecture is {other[0]}. Name a model of type 'bert'.")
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
    """A token classifier may carry a pooler that it never uses, so the tensors decide only when nothing else does."""
    architecture = " ".join(config.architectures or ())
    if re.search("TokenClassification|QuestionAnswering", architecture):
        return "token"
    if re.search("SequenceClassification|MultipleChoice", architecture):
        return "sequence"
    if "classifier.weight" not in weights:
        return "none"
    return "sequence" if "pooler.dense.weight" in weights else "token"


def _completed(
    source: str, files: ModelFiles | None, found: dict[str, Array], config: _Config, head: Head, spec: Spec
) -> Checkpoint:
    if config.num_attention_heads is None:
        raise UsageError(f"{source}: config.json has no num_attention_heads. Add --heads N.")
    pooler = head == "sequence" or (head == "none" and any(name.startswith("pooler.") for name in found))
    hidden = found[_WORDS].shape[-1] if _WORDS in found and found[_WORDS].ndim else 1
    zeros = {"pooler.dense.weight": (hidden, hidden), "pooler.dense.bias": (hidden,)} if not pooler else {}
    no_classifier = {"classifier.weight": np.zeros((1, hidden), np.float32), "classifier.bias": np.zeros(1, np.float32)}
    weights = found | {name: np.zeros(shape, np.float32) for name, shape in zeros.items()}
    weights |= no_classifier if head == "none" else {}

    settings = {
        "num_heads": config.num_attention_heads,
        "eps": config.layer_norm_eps,
        "activation": _ACTIVATIONS[config.hidden_act],
    }
    if problem := next(_problems(weights, config, settings, spec), None):
        if not files:  # in the graph's own names, and as it stores them
            problem = re.sub(r"\b[\w.]+\.(?:weight|bias)\b", lambda name: frozen_graph.original_name(name[0]), problem)
            problem += " (kernels are shown transposed)" * ("kernel has shape" in problem)
        raise UsageError(f"{source}: {problem}. Check that it is a whole BERT checkpoint, saved with its own settings.")

    classifier = weights["classifier.weight"], weights["classifier.bias"]
    names = config.id2label or {}
    labels = [str(names.get(str(n), n)) for n in range(len(classifier[1]))] if head != "none" else []
    weights = dict(sorted((weights | (no_classifier if head == "token" else {})).items()))
    return Checkpoint(
        source,
        files,
        weights,
        settings,
        head,
        pooler,
        classifier if head == "token" else None,
        labels,
        len(labels) == 1 or config.problem_type == "multi_label_classification",
    )


def _problems(weights: dict[str, Array], config: _Config, settings: Arguments, spec: Spec) -> Iterator[str]:
    assert spec.domain
    one = np.ones((1, 1), np.int64)
    yield from spec.domain(weights=weights, **settings, input_ids=0 * one, input_mask=one, segment_ids=0 * one)
    if (stated := config.num_hidden_layers or _layers(weights)) > _layers(weights):
        yield f"the tensors of encoder.layer.{_layers(weights)} are missing, as config.json has {stated} layers"
    if stated < _layers(weights):
        yield f"it has {_layers(weights)} layers, and config.json has num_hidden_layers = {stated}"
    for name, array in weights.items():
        if array.dtype.name not in FLOATS:
            yield f"{name} has dtype {array.dtype.name}, and quantised models are not supported"
        if not np.isfinite(array).all():
            yield f"{name} holds NaN or infinity"


def _layers(weights: dict[str, Array]) -> int:
    return sum(name.endswith("attention.self.query.weight") for name in weights)
