"""A Hugging Face model's settings, under the words that the loaders' contract has for them."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

_WORDS = {
    "vocab_size": "vocabulary",
    "hidden_size": "width",
    "num_hidden_layers": "layers",
    "num_attention_heads": "heads",
    "num_key_value_heads": "key heads",
    "max_position_embeddings": "positions",
    "sliding_window": "window",
    "num_experts_per_tok": "experts used",
    "attn_logit_softcapping": "cap of the scores",
    "final_logit_softcapping": "cap of the logits",
    **dict.fromkeys(["rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon"], "epsilon"),
}
_ROTARY = {
    "rotary base": "rope_theta",
    "rotary scaling": "factor",
    "unscaled positions": "original_max_position_embeddings",
}
_NO_WINDOW = 2**30


def of(config: Any) -> dict[str, tuple[str, Any]]:
    text = config.get_text_config()
    found = {word: (name, getattr(text, name)) for name, word in _WORDS.items() if hasattr(text, name)}
    rotary = getattr(text, "rope_parameters", None) or {}
    return found | {word: (name, rotary.get(name)) for word, name in _ROTARY.items() if "rope_theta" in rotary}


def rebuilt(module: Any, changes: Mapping[str, Any]) -> Any:
    """A module with these settings, which shares the other's weights."""
    config = copy.deepcopy(module.config)
    text, names = config.get_text_config(), of(config)
    for word, value in changes.items():
        name, own = names[word]
        if word == "rotary scaling" and not (value and own):
            text.rope_parameters |= {"rope_type": "linear" if value else "default", name: value}
        elif word in _ROTARY:
            text.rope_parameters[name] = value or text.max_position_embeddings
        else:
            setattr(text, name, type(own or 0)(value) if value else _NO_WINDOW if word == "window" else None)
    return built(module, config, module.state_dict(keep_vars=True))


def in_float32(config: Any) -> Any:
    config = copy.deepcopy(config)
    config.dtype = torch.float32
    for name in (name for name in config.sub_configs if getattr(config, name, None) is not None):
        setattr(config, name, in_float32(getattr(config, name)))
    return config


def built(like: Any, config: Any, state: Mapping[str, Any]) -> Any:
    """A module of the same class that has these very tensors. It gets no memory for weights of its own."""
    from transformers.initialization import no_init_weights

    def without_memory(module: nn.Module, name: str, weight: Any) -> nn.Parameter:
        return nn.Parameter(weight.detach().to("meta"), weight.requires_grad)

    with no_init_weights(), nn.modules.module.register_module_parameter_registration_hook(without_memory):
        other = type(like)(config)
    if other.load_state_dict(state, strict=False, assign=True).missing_keys:
        raise NotImplementedError("it has no weights for such a model")
    if hasattr(like, "generation_config"):
        other.generation_config = like.generation_config
    return other.train(like.training)
