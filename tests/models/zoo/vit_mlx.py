"""vit.py as an MLX module, whose pictures have their channels last."""

import mlx.core as mx
from mlx import nn
from vit_weights import CLASSES, DEPTH, HEADS, HIDDEN, PATCH, SIZE, WIDTH, weights

INPUT_SHAPES = {"pixels": [None, SIZE, SIZE, 3]}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.attn = {"qkv": nn.Linear(WIDTH, 3 * WIDTH), "proj": nn.Linear(WIDTH, WIDTH)}
        self.mlp = {"fc1": nn.Linear(WIDTH, HIDDEN), "act": nn.GELU(), "fc2": nn.Linear(HIDDEN, WIDTH)}
        self.ls1, self.ls2 = {"gamma": mx.ones(WIDTH)}, {"gamma": mx.ones(WIDTH)}
        self.scale = (WIDTH // HEADS) ** -0.5

    def __call__(self, x):
        q, k, v = self.attn["qkv"](self.norm1(x)).reshape(*x.shape[:2], 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
        mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=self.scale)
        x = x + self.attn["proj"](mixed.swapaxes(1, 2).reshape(x.shape)) * self.ls1["gamma"]
        x += self.mlp["fc2"](self.mlp["act"](self.mlp["fc1"](self.norm2(x)))) * self.ls2["gamma"]
        return x


class ViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch_embed = {"proj": nn.Conv2d(3, WIDTH, PATCH, PATCH)}
        self.cls_token, self.pos_embed = mx.zeros((1, 1, WIDTH)), mx.zeros((1, (SIZE // PATCH) ** 2 + 1, WIDTH))
        self.blocks = [Block() for _ in range(DEPTH)]
        self.norm, self.head = nn.LayerNorm(WIDTH, 1e-6), nn.Linear(WIDTH, CLASSES)

    def __call__(self, pixels):
        x = self.patch_embed["proj"](pixels).flatten(1, 2)
        x = mx.concatenate([mx.broadcast_to(self.cls_token, (len(x), 1, WIDTH)), x], axis=1) + self.pos_embed
        for block in self.blocks:
            x = block(x)
        tokens = self.norm(x)
        return self.head(tokens[:, 1:].mean(axis=1)), tokens


def model():
    stored = {name: own.transpose(0, 2, 3, 1) if own.ndim == 4 else own for name, own in weights().items()}
    return ViT().load_weights([(name, mx.array(own)) for name, own in stored.items()]).eval()


def tanh_gelu():
    net = model()
    net.blocks[1].mlp["act"] = nn.GELU("tanh")
    return net


def default_epsilon():
    net = model()
    net.blocks[0].norm2.eps = 1e-3
    return net


def quantised():
    nn.quantize(net := model(), group_size=32, bits=4)
    return net


def quantised_unscaled():
    net = quantised()
    net.blocks[2].scale = 1.0
    return net


def wrapped():
    net = quantised()
    return lambda pixels: net(pixels)
