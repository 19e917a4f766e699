import numpy as np
import tensorflow as tf

x = np.arange(26, dtype=np.float32).reshape(1, 1, 1, 26)
read = tf.compat.v1.image.resize_nearest_neighbor(x.reshape(1, 1, 26, 1), (1, 22)).numpy()

assert np.flatnonzero(read.ravel() != np.arange(22) * 26 // 22).tolist() == [11]
assert read.ravel()[11] == 12
