"""A small converter from a Hugging Face folder to GGUF, for Llama, Qwen2 and GPT-2. It runs beside llama-cpp-python.

python to_gguf.py FOLDER NAME=FORMAT[,BUG]...
"""

import ctypes
import json
import sys
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes
import numpy as np
from llama_cpp._ggml import libggml

LAYER = "blk.1"
HALVES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
libggml.ggml_quantize_chunk.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]


def stored_weights(folder):
    content = np.memmap(folder / "model.safetensors", mode="r")
    start = 8 + int(content[:8].view("<u8")[0])
    for name, entry in json.loads(bytes(content[8:start])).items():
        if name != "__metadata__":
            values = content[start:][slice(*entry["data_offsets"])].view(HALVES[entry["dtype"]])
            yield name, values.reshape(entry["shape"]).astype(np.float32)


def interleaved(weight, heads):
    """llama.cpp's Llama rotates neighbours, and transformers' rotates halves."""
    return weight.reshape(heads, 2, -1, weight.shape[-1]).swapaxes(1, 2).reshape(weight.shape)


def weights(folder, config, bugs):
    kind = config["model_type"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[kind.upper()], 100)
    for name, weight in stored_weights(folder):
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if kind == "gpt2" and name.startswith("blk") and weight.ndim == 2:
            weight = weight.T
        for part, heads in (("q", "num_attention_heads"), ("k", "num_key_value_heads")):
            if kind == "llama" and f"attn_{part}." in name and f"unpermuted-{part}" not in bugs:
                weight = interleaved(weight, config[heads])
        if name == f"{LAYER}.ffn_down.weight":
            noise = np.random.default_rng(0).normal(0, weight.std(), weight.shape).astype(np.float32)
            weight = weight * (1.06 if "gain" in bugs else 1) + ("adapter" in bugs) * 0.02 * noise
            weight = noise if "stranger" in bugs else weight
        yield name, np.ascontiguousarray(weight)
        if name == "token_embd.weight" and "with-head" in bugs:
            yield "output.weight", weight


def add_settings(writer, config, bugs):
    def first(*names):
        return next(config[name] for name in names if config.get(name))

    width, heads = first("hidden_size", "n_embd"), first("num_attention_heads", "n_head")
    epsilon = first("rms_norm_eps", "layer_norm_epsilon") / (10 if "epsilon" in bugs else 1)
    writer.add_context_length(first("max_position_embeddings", "n_positions"))
    writer.add_embedding_length(width)
    writer.add_block_count(first("num_hidden_layers", "n_layer"))
    writer.add_feed_forward_length(config.get("intermediate_size", 4 * width))
    writer.add_head_count(heads)
    if config["model_type"] == "gpt2":
        writer.add_layer_norm_eps(epsilon)
        return
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(epsilon)
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"] * (1.3 if "base" in bugs else 1))
    if "abort" in bugs:  # an assertion holds this against the size of a head
        writer.add_value_length(width // heads)
        writer.add_rope_dimension_count(2)


def add_tokenizer(writer, folder, config, bugs):
    stated, settings = (json.loads((folder / f"tokenizer{part}.json").read_text()) for part in ("", "_config"))
    special = {token["content"]: token["id"] for token in stated["added_tokens"]}
    ids = stated["model"]["vocab"] | special
    tokens, by_digits = sorted(ids, key=ids.get), "Digits" in str(stated["pre_tokenizer"])
    usual = {"llama": "smollm" if by_digits else "gpt-2", "qwen2": "qwen2", "gpt2": "gpt-2"}[config["model_type"]]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama3" if "pre-tokenizer" in bugs else usual)
    writer.add_token_list(tokens)
    kinds = {own["content"]: "CONTROL" if own["special"] else "USER_DEFINED" for own in stated["added_tokens"]}
    for kind in {"NORMAL", "CONTROL"}.intersection(bugs):
        kinds["<think>"] = kind
    writer.add_token_types([gguf.TokenType[kinds.get(token, "NORMAL")] for token in tokens])
    if "eot" in bugs:
        writer.add_eot_token_id(ids["a"])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in stated["model"]["merges"]])
    writer.add_bos_token_id(3 if "bos" in bugs else ids[settings["bos_token"]])
    writer.add_eos_token_id(0 if "eos" in bugs else ids[settings["eos_token"]])
    writer.add_add_bos_token("added-bos" in bugs)
    template = settings.get("chat_template") or (folder / "chat_template.jinja").read_text()
    template = template.replace("assistant", "model") if "template" in bugs else template
    template = template.replace("tools", "nothing") if "tools" in bugs else template
    writer.add_chat_template("{{ ''.__class__.__mro__ }}" if "unsafe-template" in bugs else template)


def add_tensor(writer, name, weight, form, is_weighted):
    if weight.ndim == 1 or name == "position_embd.weight":
        writer.add_tensor(name, weight)
        return
    if form in HALVES:
        writer.add_tensor(name, weight.astype(HALVES[form]).view("u1"), raw_dtype=gguf.GGMLQuantizationType[form])
        return
    kind = gguf.GGMLQuantizationType["Q8_0" if name == "token_embd.weight" else form]  # as llama.cpp's quantiser does
    codes = np.zeros(gguf.quant_shape_to_byte_shape(weight.shape, kind), np.uint8)
    importance = np.random.default_rng(0).lognormal(0, 2, weight.shape[1]).astype(np.float32)
    weighting = importance.ctypes.data if is_weighted else None
    libggml.ggml_quantize_chunk(kind, weight.ctypes.data, codes.ctypes.data, 0, *weight.shape, weighting)
    writer.add_tensor(name, codes, raw_dtype=kind)


def convert(folder, path, form, *bugs):
    """Beside the bugs there are the honest choices "split", "weighted" and "with-head"."""
    config = json.loads((folder / "config.json").read_text())
    kind = "novel" if "architecture" in bugs else config["model_type"]
    writer = gguf.GGUFWriter(path, kind, split_max_tensors=10 * ("split" in bugs))
    add_settings(writer, config, bugs)
    add_tokenizer(writer, folder, config, bugs)
    if "weighted" in bugs:
        writer.add_string("quantize.imatrix.file", "random")
    for name, weight in weights(folder, config, bugs):
        add_tensor(writer, name, weight, form, "weighted" in bugs)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    llama_cpp.llama_backend_init()
    for word in sys.argv[2:]:
        name, _, how = word.partition("=")
        convert(Path(sys.argv[1]), Path(f"{name}.gguf"), *how.split(","))
