"""A small seeded BERT, saved in the ways that real ones are."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tensorparity_numpy
from tensorparity_specs import Arithmetic, Draw
from tensorparity_specs._catalog.bert import bert, bert_tokenize
from tensorparity_specs._draw import generator
from tensorparity_specs.internal.evaluation import forward

VOCAB = ["[PAD]", "a\u2028b", *bert_tokenize.TOKENS]  # splitlines would shift every id after the second
CONFIG = {"model_type": "bert", "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 16}


@dataclass
class Tiny:
    folder: Path
    weights: dict

    def save(self, weights=None, name="model", **config):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps({**CONFIG, **config}))
        (folder / "tokenizer_config.json").write_text('{"do_lower_case": true}')
        (folder / "vocab.txt").write_text("\n".join(VOCAB) + "\n")
        safetensors.numpy.save_file(self.weights if weights is None else weights, folder / "model.safetensors")
        return folder

    def without(self, *prefixes):
        return {name: array for name, array in self.weights.items() if not name.startswith(prefixes)}

    def ids(self, first, second=None, length=24):
        return bert_tokenize.reference(Arithmetic(), first, second, VOCAB, length, True)

    def exact(self, ids):
        arguments = {**ids, "weights": self.weights, "num_heads": 2, "eps": 1e-12, "activation": "gelu"}
        return forward(bert.reference, arguments)(Arithmetic())

    def rows(self, count, length=32):
        """Writes rows.npz."""
        ids = np.random.default_rng(0).integers(len(VOCAB), size=(count, length))
        arrays = {"input_ids": ids, "input_mask": np.ones_like(ids), "segment_ids": ids % 2}
        np.savez(self.folder / "rows.npz", **arrays)
        return arrays


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path, bert.inputs(Draw(generator("tiny"), "float32"), length=37, vocabulary=len(VOCAB))["weights"])


@pytest.fixture
def bert_port(port):
    """A port whose bert is the source given. `right` is the numpy plugin's."""
    parent = str(Path(tensorparity_numpy.__file__).parents[1])
    head = f"import sys\nsys.path.append({parent!r})\nfrom tensorparity_numpy.bert import bert as right\n"
    return lambda source, name="my_port.py": port(head + source, name)


@pytest.fixture
def logits():
    return lambda run: json.loads((run.folder / "logits.json").read_text(), parse_constant=pytest.fail)
