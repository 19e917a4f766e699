import numpy as np
import tensorflow as tf


def gradient(dtype):
    x = tf.ones([1, 4, 4, 1], dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.resize(x, (2, 2), antialias=True)
    return tape.gradient(y, x)


assert np.isfinite(gradient(tf.float32)).all()
for dtype in (tf.float16, tf.bfloat16):
    with np.testing.assert_raises_regex(tf.errors.InvalidArgumentError, "cannot compute ScaleAndTranslateGrad"):
        gradient(dtype)
