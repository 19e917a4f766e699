"""HuggingFaceTB/SmolLM2-135M in float32, unchanged and with planted bugs."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M"


def model():
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).eval()


def inputs():
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    texts = ["The ferry leaves the harbour at seven, unless the fog is too thick.", "def add(a, b): return"]
    return dict(tokenizer(texts, padding=True, return_tensors="np"))


def default_rope_theta():
    """RoPE uses a base of 10000 instead of the configured 100000."""
    net = model()
    dim = net.config.head_dim
    net.model.rotary_emb.inv_freq.copy_(10000.0 ** -(torch.arange(0, dim, 2) / dim))
    return net


def keys_permuted():
    """One key projection has its rows in the order for interleaved RoPE, as GGUF files store them."""
    net = model()
    weight = net.model.layers[7].self_attn.k_proj.weight
    weight.data = weight.data.view(net.config.num_key_value_heads, 2, -1, weight.shape[1]).transpose(1, 2).flatten(0, 2)
    return net


def norm_gain_plus_one():
    """One RMS norm multiplies by 1 + weight, as Gemma's does."""
    net = model()
    net.model.layers[16].post_attention_layernorm.weight.data += 1
    return net


def projection_in_int8():
    """One down projection has been through int8 with a single scale."""
    net = model()
    weight = net.model.layers[25].mlp.down_proj.weight
    scale = weight.data.abs().max() / 127
    weight.data = (weight.data / scale).round() * scale
    return net
