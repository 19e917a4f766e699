"""The configuration and weights of the vision transformer."""

from seeded import Weights

SIZE, PATCH, WIDTH, HEADS, HIDDEN, DEPTH, CLASSES = 16, 4, 32, 4, 64, 3, 10


def weights():
    w = Weights(3)
    w.layer("patch_embed.proj", WIDTH, 3, PATCH, PATCH)
    w.normal("cls_token", (1, 1, WIDTH), 0.5)
    w.normal("pos_embed", (1, (SIZE // PATCH) ** 2 + 1, WIDTH), 0.3)
    for i in range(DEPTH):
        p = f"blocks.{i}"
        w.norm(f"{p}.norm1", WIDTH)
        w.layer(f"{p}.attn.qkv", 3 * WIDTH, WIDTH)
        w.layer(f"{p}.attn.proj", WIDTH, WIDTH)
        w.uniform(f"{p}.ls1.gamma", WIDTH, 0.4, 1.2)
        w.norm(f"{p}.norm2", WIDTH)
        w.layer(f"{p}.mlp.fc1", HIDDEN, WIDTH, gain=1.5)
        w.layer(f"{p}.mlp.fc2", WIDTH, HIDDEN)
        w.uniform(f"{p}.ls2.gamma", WIDTH, 0.4, 1.2)
    w.norm("norm", WIDTH)
    w.layer("head", CLASSES, WIDTH)
    return w
