"""seq2seq.py on Paddle's own transformer layers."""

import numpy as np
import paddle
from paddle import nn
from seq2seq_weights import DROPOUT, HEADS, HIDDEN, LAYERS, PAD, VOCAB, WIDTH, weights


class WordEmbedding(nn.Layer):
    def __init__(self, scaled=True, interleaved=True):
        super().__init__()
        self.word_embedding = nn.Embedding(VOCAB, WIDTH)
        self.scaled = scaled
        angles = np.outer(np.arange(256), 10000.0 ** (-np.arange(0, WIDTH, 2) / WIDTH))
        table = np.stack([np.sin(angles), np.cos(angles)], axis=2 if interleaved else 1).reshape(-1, WIDTH)
        self.register_buffer("pos_table", paddle.to_tensor(table, dtype="float32"), persistable=False)

    def forward(self, word):
        x = self.word_embedding(word)
        if self.scaled:
            x = paddle.scale(x, WIDTH**0.5)
        return x + self.pos_table[: word.shape[1]]


class TransformerModel(nn.Layer):
    def __init__(self, bug):
        super().__init__()
        self.bug = bug
        self.src_emb = WordEmbedding(interleaved=bug != "sinusoids_concatenated")
        self.trg_emb = WordEmbedding(scaled=bug != "embedding_not_scaled")
        config = {"dropout": 0.0, "act_dropout": DROPOUT}
        self.enc = nn.LayerList([nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, **config) for _ in range(LAYERS)])
        self.dec = nn.LayerList([nn.TransformerDecoderLayer(WIDTH, HEADS, HIDDEN, **config) for _ in range(LAYERS)])
        self.linear = nn.Linear(WIDTH, VOCAB)
        if bug == "dropout_downscales":
            self.enc[1].dropout = nn.Dropout(DROPOUT, mode="downscale_in_infer")

    def forward(self, src_ids, tgt_ids):
        src_bias = paddle.cast(src_ids == PAD, "float32").unsqueeze([1, 2]) * -1e9
        length = tgt_ids.shape[1]
        trg_bias = paddle.triu(paddle.full([length, length], -1e9, "float32"), 1)
        memory = self.src_emb(src_ids)
        for layer in self.enc:
            memory = layer(memory, src_bias)
        x = self.trg_emb(tgt_ids)
        for i, layer in enumerate(self.dec):
            x = layer(x, memory, trg_bias, None if (self.bug, i) == ("memory_mask_dropped", 1) else src_bias)
        return self.linear(x)


def convert(w, bug):
    state = {
        "src_emb.word_embedding.weight": w["encoder.embed.tokens.weight"],
        "trg_emb.word_embedding.weight": w["decoder.embed.tokens.weight"],
    }

    def put(name, weight, bias):
        transpose = (bug, name) != ("key_not_transposed", "enc.0.self_attn.k_proj")
        state[f"{name}.weight"] = np.ascontiguousarray(weight.T if transpose else weight)
        state[f"{name}.bias"] = bias

    def copy(new, old):
        put(new, w[f"{old}.weight"], w[f"{old}.bias"])

    for side, attentions in [("encoder", ["self_attn"]), ("decoder", ["self_attn", "cross_attn"])]:
        for i in range(LAYERS):
            new, old = f"{side[:3]}.{i}", f"{side}.layers.{i}"
            for name in attentions:
                matrices, biases = (np.split(w[f"{old}.{name}.in_proj_{key}"], 3) for key in ("weight", "bias"))
                for part, weight, bias in zip("qkv", matrices, biases, strict=True):
                    put(f"{new}.{name}.{part}_proj", weight, bias)
                copy(f"{new}.{name}.out_proj", f"{old}.{name}.out_proj")
            for n in (1, 2):
                copy(f"{new}.linear{n}", f"{old}.ffn.fc{n}")
            for n in range(1, len(attentions) + 2):
                if (bug, new, n) != ("norm_not_loaded", "dec.0", 3):
                    copy(f"{new}.norm{n}", f"{old}.norm{n}")
    copy("linear", "generator")
    return state


def build(bug=None):
    net = TransformerModel(bug)
    state = net.state_dict()
    for name, value in convert(weights(), bug).items():
        state[name].set_value(value)
    net.eval()
    return net


def model():
    return build()


def sinusoids_concatenated():
    """The encoder's sines and cosines are concatenated instead of interleaved."""
    return build("sinusoids_concatenated")


def key_not_transposed():
    """A square key projection keeps torch's (out, in) layout."""
    return build("key_not_transposed")


def dropout_downscales():
    """One dropout scales its input at inference, as the old fluid API did."""
    return build("dropout_downscales")


def embedding_not_scaled():
    """The target embedding is not multiplied by the square root of the width."""
    return build("embedding_not_scaled")


def norm_not_loaded():
    """The conversion misses one layer norm, which keeps its initial weights."""
    return build("norm_not_loaded")


def memory_mask_dropped():
    """One cross-attention attends to the source's padding."""
    return build("memory_mask_dropped")
