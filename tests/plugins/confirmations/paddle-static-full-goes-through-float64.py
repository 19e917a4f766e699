import paddle


def filled(like):
    return paddle.full([], 2**53 + 1, like.dtype)


like = paddle.zeros([1], "int64")

assert filled(like).item() == 2**53 + 1
assert paddle.jit.to_static(filled, full_graph=True)(like).item() == 2**53
