import numpy as np
import paddle
from paddle.nn import functional

paddle.set_device("cpu")
weights = functional.softmax(paddle.to_tensor([0.0, -70.0, -np.inf], "float64"))
np.testing.assert_allclose(weights.numpy()[1:], np.exp(-64.0))

q, k = paddle.ones([1, 1, 1, 1]), paddle.ones([1, 2, 1, 1])
v = paddle.to_tensor([1.0, 1e30]).reshape(k.shape)
v.stop_gradient = False
result = functional.scaled_dot_product_attention(q, k, v, paddle.to_tensor([[[[True, False]]]]))
result.backward()

assert result.item() > 100  # the only allowed value is 1
assert v.grad.flatten()[1].item() > 0
