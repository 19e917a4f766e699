import numpy as np
import tensorflow as tf


def gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.resize(x, (4, 4))
    return tape.gradient(y, x)


x = tf.ones((1, 2, 2, 1), tf.float16)
compiled = tf.function(gradient, jit_compile=True)(x).numpy().ravel()

assert (gradient(x).numpy() == 4).all()
assert (compiled == np.full(2, 4, np.float32).view(np.float16)).all()
