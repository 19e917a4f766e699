import numpy as np
import tensorflow as tf


def resized(x):
    return tf.compat.v1.image.resize_nearest_neighbor(x, (1, 3001))


def wrong(dtype):
    x = tf.constant((np.arange(3000) % 97).reshape(1, 1, 3000, 1), dtype)
    return np.mean(resized(x) != tf.function(resized, jit_compile=True)(x))


assert wrong("float32") < 0.001
assert wrong("float16") > 0.1
assert wrong("bfloat16") > 0.5
