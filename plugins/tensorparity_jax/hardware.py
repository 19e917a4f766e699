"""The devices that JAX has, and its TF32 switch. The backend and the model loader share them."""

from __future__ import annotations

import jax


def devices() -> list[str]:
    try:
        return ["cpu", "cuda"] if jax.devices("cuda") else ["cpu"]
    except RuntimeError:
        return ["cpu"]


def disable_tf32() -> None:
    jax.config.update("jax_default_matmul_precision", "highest")
