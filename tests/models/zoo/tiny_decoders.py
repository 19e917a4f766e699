"""Saves four tiny Hugging Face decoders, with tokenizers, into the working folder."""

import tokenizers
import torch
import transformers

bpe = tokenizers.ByteLevelBPETokenizer()
bpe.train_from_iterator(["The ferry leaves at 1234567, and the other one at 89."] * 9, special_tokens=["<s>", "</s>"])
bpe.save_model(".")
ends = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<s>", "pad_token": "</s>"}
ends["chat_template"] = "{{ tools or '' }}{% for m in messages %}{{ m.content }}</s>{% endfor %}assistant:"
sizes = {
    "vocab_size": bpe.get_vocab_size() + 1,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.06,
}
rotary = {"intermediate_size": 512, "num_key_value_heads": 2, "max_position_embeddings": 2048}
for seed, (name, kind, own) in enumerate(
    [
        ("qwen2", "qwen2", dict(hidden_size=256, **rotary)),
        ("other", "qwen2", dict(hidden_size=256, **rotary)),
        ("llama", "llama", dict(hidden_size=128, tie_word_embeddings=True, **rotary)),
        ("gpt2", "gpt2", {"hidden_size": 64}),
    ]
):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, bos_token_id=0, eos_token_id=1, **sizes, **own)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in (weight for weight in model.parameters() if weight.ndim == 1):
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(name)
    tokenizer = transformers.Qwen2Tokenizer if kind == "qwen2" else transformers.GPT2Tokenizer
    tokenizer = tokenizer.from_pretrained(".", **ends)
    tokenizer.add_tokens(["<think>"])
    tokenizer.save_pretrained(name)
