"""The configuration and weights of the decoder language model."""

from seeded import Weights

VOCAB, WIDTH, HIDDEN, LAYERS = 96, 48, 64, 3
HEADS, KV_HEADS, HEAD_DIM = 6, 2, 8
EPS, THETA = 1e-5, 10000.0


def weights():
    w = Weights(2)
    w.normal("embed_tokens.weight", (VOCAB, WIDTH), 0.08)
    for i in range(LAYERS):
        p = f"layers.{i}"
        w.norm(f"{p}.input_layernorm", WIDTH, bias=False)
        w.layer(f"{p}.self_attn.q_proj", HEADS * HEAD_DIM, WIDTH, bias=False)
        w.layer(f"{p}.self_attn.k_proj", KV_HEADS * HEAD_DIM, WIDTH, bias=False)
        w.layer(f"{p}.self_attn.v_proj", KV_HEADS * HEAD_DIM, WIDTH, bias=False)
        w.layer(f"{p}.self_attn.o_proj", WIDTH, HEADS * HEAD_DIM, bias=False, gain=0.5)
        w.norm(f"{p}.post_attention_layernorm", WIDTH, bias=False)
        w.layer(f"{p}.mlp.gate_proj", HIDDEN, WIDTH, bias=False)
        w.layer(f"{p}.mlp.up_proj", HIDDEN, WIDTH, bias=False)
        w.layer(f"{p}.mlp.down_proj", WIDTH, HIDDEN, bias=False, gain=0.5)
    w.norm("norm", WIDTH, bias=False)
    w.layer("lm_head", VOCAB, WIDTH, bias=False)
    return w
