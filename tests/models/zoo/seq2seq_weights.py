"""The configuration and weights of the encoder-decoder transformer."""

from seeded import Weights

VOCAB, WIDTH, HEADS, HIDDEN, LAYERS, PAD, DROPOUT = 50, 32, 4, 64, 2, 0, 0.1


def weights():
    w = Weights(4)
    for side, attentions in [("encoder", ["self_attn"]), ("decoder", ["self_attn", "cross_attn"])]:
        w.normal(f"{side}.embed.tokens.weight", (VOCAB, WIDTH), WIDTH**-0.5)
        for i in range(LAYERS):
            p = f"{side}.layers.{i}"
            for name in attentions:
                w.normal(f"{p}.{name}.in_proj_weight", (3 * WIDTH, WIDTH), WIDTH**-0.5)
                w.normal(f"{p}.{name}.in_proj_bias", 3 * WIDTH, 0.1)
                w.layer(f"{p}.{name}.out_proj", WIDTH, WIDTH)
            w.layer(f"{p}.ffn.fc1", HIDDEN, WIDTH)
            w.layer(f"{p}.ffn.fc2", WIDTH, HIDDEN)
            for n in range(len(attentions) + 1):
                w.norm(f"{p}.norm{n + 1}", WIDTH)
    w.layer("generator", VOCAB, WIDTH)
    return w
