from __future__ import annotations

from onnx import TensorProto

from . import graphs
from .runtime import Tensor

_GROUP_NORM_OPSET = 21  # before it, the weight and the bias were for each group
_POOLING_OPSET = 22  # the first that leaves out a window which starts in the padding


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Tensor:
    sides = 'auto_pad = "SAME_UPPER"' if padding == "same" else f"pads = {padding}"
    node = f"Conv<strides = {stride}, {sides}, dilations = {dilation}, group = {groups}>"
    return _filtered(node, x, weight, bias)


def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: list[int],
    padding: list[int],
    output_padding: list[int],
    dilation: list[int],
    groups: int,
) -> Tensor:
    sides = f"pads = {padding * 2}, output_padding = {output_padding}"
    node = f"ConvTranspose<strides = {stride}, {sides}, dilations = {dilation}, group = {groups}>"
    return _filtered(node, x, weight, bias)


def _filtered(node: str, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return graphs.run_one(
        f"result = {node}(x, weight{'' if bias is None else ', bias'})", x=x, weight=weight, bias=bias
    )


def max_pool2d(x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> Tensor:
    return graphs.run_one(f"result = MaxPool<{_windows(kernel, stride, padding, ceil_mode)}>(x)", _POOLING_OPSET, x=x)


def avg_pool2d(
    x: Tensor, kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool, count_include_pad: bool
) -> Tensor:
    attributes = f"{_windows(kernel, stride, padding, ceil_mode)}, count_include_pad = {count_include_pad:d}"
    return graphs.run_one(f"result = AveragePool<{attributes}>(x)", _POOLING_OPSET, x=x)


def _windows(kernel: list[int], stride: list[int], padding: list[int], ceil_mode: bool) -> str:
    return f"kernel_shape = {kernel}, strides = {stride}, pads = {padding * 2}, ceil_mode = {ceil_mode:d}"


def batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor | None, variance: Tensor | None, eps: float
) -> Tensor:
    inputs = {"x": x, "weight": weight, "bias": bias}
    if mean is not None:
        nodes = f"result = BatchNormalization<epsilon = {eps:.17e}>(x, weight, bias, mean, variance)"
        return graphs.run_one(nodes, mean=mean, variance=variance, **inputs)
    # Training needs running statistics to update, which nothing reads here.
    nodes = f"""
        mean = Sub(weight, weight)
        variance = Abs(weight)
        result, new_mean, new_variance = BatchNormalization<epsilon = {eps:.17e}, training_mode = 1>(
            x, weight, bias, mean, variance
        )
    """
    return graphs.run_one(nodes, **inputs)


def group_norm(x: Tensor, weight: Tensor, bias: Tensor, groups: int, eps: float) -> Tensor:
    statistics = TensorProto.DOUBLE if x.element_type() == TensorProto.DOUBLE else TensorProto.FLOAT
    attributes = f"num_groups = {groups}, epsilon = {eps:.17e}, stash_type = {statistics}"
    nodes = f"result = GroupNormalization<{attributes}>(x, weight, bias)"
    return graphs.run_one(nodes, _GROUP_NORM_OPSET, x=x, weight=weight, bias=bias)


def resize(x: Tensor, size: list[int], mode: str, align_corners: bool, antialias: bool) -> Tensor:
    if mode == "nearest":
        attributes = 'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
    else:
        attributes = f"""
            mode = "{mode.removeprefix("bi")}",
            coordinate_transformation_mode = "{"align_corners" if align_corners else "half_pixel"}",
            antialias = {antialias:d},
            exclude_outside = {antialias:d},
            cubic_coeff_a = {-0.5 if antialias else -0.75}
        """
    return graphs.run_one(f'result = Resize<{attributes}>(x, "", "", sizes)', x=x, sizes=[*x.shape()[:2], *size])
