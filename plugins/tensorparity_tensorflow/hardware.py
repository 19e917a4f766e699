"""The devices that TensorFlow has, and its TF32 switch. The backend and the model loader share them."""

from __future__ import annotations

import tensorflow as tf


def devices() -> list[str]:
    return ["cpu", "cuda"] if tf.test.is_built_with_cuda() and tf.config.list_physical_devices("GPU") else ["cpu"]


def disable_tf32() -> None:
    tf.config.experimental.enable_tensor_float_32_execution(False)
