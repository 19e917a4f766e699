import numpy as np
import paddle

x = np.arange(26, dtype=np.float32).reshape(1, 1, 1, 26)
read = paddle.nn.functional.interpolate(paddle.to_tensor(x), (1, 22), mode="nearest").numpy()

assert np.flatnonzero(read.ravel() != np.arange(22) * 26 // 22).tolist() == [11]
assert read.ravel()[11] == 12
