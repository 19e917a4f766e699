"""sentence-transformers/all-MiniLM-L6-v2, unchanged and with planted bugs."""

import torch
from transformers import AutoModel, AutoTokenizer

NAME = "sentence-transformers/all-MiniLM-L6-v2"


def model():
    return AutoModel.from_pretrained(NAME).eval()


def inputs():
    texts = ["The ferry leaves the harbour at seven, unless the fog is too thick.", "Nobody was waiting."]
    return dict(AutoTokenizer.from_pretrained(NAME)(texts, padding=True, return_tensors="np"))


def positions_offset():
    """Positions start at 2, as in RoBERTa."""
    net = model()
    table = net.embeddings.position_embeddings.weight
    table.data = table.data.roll(-2, 0)
    return net


def tanh_gelu():
    """One GELU is the tanh approximation."""
    net = model()
    net.encoder.layer[1].intermediate.intermediate_act_fn = torch.nn.GELU(approximate="tanh")
    return net


def value_not_transposed():
    """A square value projection is loaded in the other layout."""
    net = model()
    weight = net.encoder.layer[3].attention.self.value.weight
    weight.data = weight.data.T.contiguous()
    return net


def norm_epsilon():
    """One layer norm has Keras's epsilon of 1e-3 instead of 1e-12."""
    net = model()
    net.encoder.layer[4].attention.output.LayerNorm.eps = 1e-3
    return net
