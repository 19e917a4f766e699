import numpy as np
import tensorflow as tf

x = np.zeros((1, 24, 24, 1))
x[0, 0, 0] = 24 * 24


def mean(dtype):
    return float(tf.reshape(tf.nn.avg_pool2d(tf.constant(x, dtype), 24, 1, "VALID"), []))


assert mean("float32") == 1
assert mean("bfloat16") == 2.25
