"""Converts Keras model files to LiteRT: to_litert.py FILE.py:NAME OUT.tflite ...

The name of each new file says how it is rounded: float16, dynamic (int8 weights), or int8 (its ends too).
"""

import importlib
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def converted(model, how):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if any(word in how for word in ("float16", "dynamic", "int8")):
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if "float16" in how:
        converter.target_spec.supported_types = [tf.float16]
    if "int8" in how:
        rng, shape = np.random.default_rng(0), (8, *model.input_shape[1:])
        converter.representative_dataset = lambda: ([rng.standard_normal(shape, np.float32)] for _ in range(8))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def channels_last(model):
    """Without the layer that moves a picture's channels there."""
    first = model.layers[1]
    return keras.Model(first.output, model.output) if isinstance(first, keras.layers.Permute) else model


for spec, out in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    file, _, function = spec.partition(":")
    sys.path.insert(0, str(Path(file).resolve().parent))
    model = getattr(importlib.import_module(Path(file).stem), function or "model")()
    Path(out).write_bytes(converted(channels_last(model), Path(out).stem))
