"""vit.py as a bound Flax linen module, with separate query, key and value projections."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from vit_weights import CLASSES, DEPTH, HEADS, HIDDEN, PATCH, WIDTH, weights


def attention_scaled_again(query, key, value, **kwargs):
    return nn.dot_product_attention(query * query.shape[-1] ** -0.5, key, value)


class EncoderBlock(nn.Module):
    bug: str | None = None

    @nn.compact
    def __call__(self, x):
        attend = nn.dot_product_attention
        if (self.bug, self.name) == ("query_scaled_twice", "encoderblock_0"):
            attend = attention_scaled_again
        y = nn.MultiHeadDotProductAttention(HEADS, attention_fn=attend)(nn.LayerNorm()(x))
        x = x + self.param("attention_scale", nn.initializers.ones, (WIDTH,)) * y
        y = nn.Dense(HIDDEN)(nn.LayerNorm()(x))
        y = nn.gelu(y, approximate=(self.bug, self.name) == ("tanh_gelu", "encoderblock_1"))
        y = nn.Dense(WIDTH)(y)
        return x + self.param("mlp_scale", nn.initializers.ones, (WIDTH,)) * y


class VisionTransformer(nn.Module):
    bug: str | None = None

    @nn.compact
    def __call__(self, pixel_values):
        x = jnp.transpose(pixel_values, (0, 2, 3, 1))
        x = nn.Conv(WIDTH, (PATCH, PATCH), strides=PATCH, padding="VALID", name="embedding")(x)
        x = x.reshape(x.shape[0], -1, WIDTH)
        cls = self.param("cls", nn.initializers.zeros, (1, 1, WIDTH))
        x = jnp.concatenate([jnp.tile(cls, (x.shape[0], 1, 1)), x], axis=1)
        x = x + self.param("pos_embedding", nn.initializers.zeros, (1, *x.shape[1:]))
        for i in range(DEPTH):
            x = EncoderBlock(self.bug, name=f"encoderblock_{i}")(x)
        x = nn.LayerNorm(name="encoder_norm")(x)
        pooled = jnp.mean(x if self.bug == "class_token_pooled" else x[:, 1:], axis=1)
        return nn.Dense(CLASSES, name="classifier")(pooled), x


def convert(w, bug):
    def dense(name):
        return {"kernel": w[f"{name}.weight"].T, "bias": w[f"{name}.bias"]}

    def norm(name):
        return {"scale": w[f"{name}.weight"], "bias": w[f"{name}.bias"]}

    def attention(i):
        fused, out = dense(f"blocks.{i}.attn.qkv"), dense(f"blocks.{i}.attn.proj")
        params = {"out": {"kernel": out["kernel"].reshape(HEADS, -1, WIDTH), "bias": out["bias"]}}
        for j, part in enumerate(["query", "key", "value"]):
            if (bug, i) == ("qkv_split_by_head", 2):
                params[part] = {k: v.reshape(*v.shape[:-1], HEADS, 3, -1)[..., j, :] for k, v in fused.items()}
            else:
                params[part] = {k: v.reshape(*v.shape[:-1], 3, HEADS, -1)[..., j, :, :] for k, v in fused.items()}
        return params

    kernel = w["patch_embed.proj.weight"].transpose(2, 3, 1, 0)
    if bug == "patch_kernel_reshaped":
        kernel = w["patch_embed.proj.weight"].reshape(WIDTH, -1).T.reshape(kernel.shape)
    params = {
        "embedding": {"kernel": kernel, "bias": w["patch_embed.proj.bias"]},
        "cls": w["cls_token"],
        "pos_embedding": w["pos_embed"],
        "encoder_norm": norm("norm"),
        "classifier": dense("head"),
    }
    for i in range(DEPTH):
        p = f"blocks.{i}"
        params[f"encoderblock_{i}"] = {
            "LayerNorm_0": norm(f"{p}.norm1"),
            "MultiHeadDotProductAttention_0": attention(i),
            "attention_scale": w[f"{p}.ls1.gamma"],
            "LayerNorm_1": norm(f"{p}.norm2"),
            "Dense_0": dense(f"{p}.mlp.fc1"),
            "Dense_1": dense(f"{p}.mlp.fc2"),
            "mlp_scale": w[f"{p}.ls1.gamma" if (bug, i) == ("wrong_layer_scale", 1) else f"{p}.ls2.gamma"],
        }
    return jax.tree.map(jnp.asarray, params)


def build(bug=None):
    return VisionTransformer(bug).bind({"params": convert(weights(), bug)})


def model():
    return build()


def patch_kernel_reshaped():
    """The patch kernel is reshaped to channels-last instead of transposed."""
    return build("patch_kernel_reshaped")


def query_scaled_twice():
    """The query is scaled by hand, and Flax scales it again."""
    return build("query_scaled_twice")


def tanh_gelu():
    """One GELU keeps Flax's default tanh approximation."""
    return build("tanh_gelu")


def wrong_layer_scale():
    """One MLP branch is given the layer scale of the attention branch."""
    return build("wrong_layer_scale")


def qkv_split_by_head():
    """The fused weight is split as (heads, 3, dim) instead of (3, heads, dim)."""
    return build("qkv_split_by_head")


def class_token_pooled():
    """The mean over the patches includes the class token."""
    return build("class_token_pooled")
