import jax
from flax import linen
from jax import numpy as jnp
from ports import KERNELS, forward, inputs  # noqa: F401

half_slope = jax.custom_vjp(jnp.tanh)
half_slope.defvjp(lambda x: (jnp.tanh(x), jnp.tanh(x)), lambda y, upstream: (upstream * (1 - y**2) / 2,))


class Net(linen.Module):
    last_tanh: object

    @linen.compact
    def __call__(self, x):
        layers = {name: linen.Dense(kernel.shape[1], name=name) for name, kernel in KERNELS.items()}
        return forward(layers, x, jnp.tanh, self.last_tanh)


def model(last_tanh=jnp.tanh):
    weights = {name: {"kernel": kernel, "bias": jnp.zeros(kernel.shape[1])} for name, kernel in KERNELS.items()}
    return Net(last_tanh), {"params": weights}


def wrong():
    return model(half_slope)
