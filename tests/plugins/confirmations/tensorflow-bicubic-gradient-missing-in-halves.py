import numpy as np
import tensorflow as tf


def gradient(dtype):
    x = tf.ones([1, 4, 4, 1], dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.compat.v1.image.resize_bicubic(x, (6, 6), align_corners=True)
    return tape.gradient(y, x)


assert np.isfinite(gradient(tf.float32)).all()
for dtype in (tf.float16, tf.bfloat16):
    assert gradient(dtype) is None
