"""Calls one framework's ops with their defaults, in that framework's interpreter. defaults.py names the answers.

Each function gives the framework's calls, which take and return images of one row and one channel.
"""

import json
import os
import sys

import numpy as np

BIAS = np.array([-1, 0.3, 1, 2], np.float32)  # of an LSTM with one unit, whose weights are 0 and whose cell is 0.5
ONES = np.ones((1, 1, 1, 3), np.float32)


def torch():
    import torch
    from torch import nn
    from torch.nn import functional

    def lstm():
        cell, zero = nn.LSTMCell(1, 1), torch.zeros(1, 1)
        cell.bias_ih.data, cell.bias_hh.data = torch.tensor(BIAS), torch.zeros(4)
        return torch.cat(cell(zero, (zero, zero + 0.5)))

    torch.set_grad_enabled(False)
    return torch.tensor, {
        "same": lambda x, **options: functional.conv2d(
            x, torch.tensor(ONES), padding="same", stride=options["stride"], dilation=options["dilation"]
        ),
        "average": lambda x: functional.avg_pool2d(x, (1, 3), 1, (0, 1)),
        "ceil": lambda x: functional.max_pool2d(x, (1, 2), (1, 2), (0, 1), ceil_mode=True),
        "resize": lambda x, width, mode: functional.interpolate(x, (1, width), mode=mode),
        "layer": nn.LayerNorm(2),
        "rms": nn.RMSNorm(2),
        "batch": nn.BatchNorm2d(1),
        "group": nn.GroupNorm(1, 1),
        "lstm": lstm,
    }


def tensorflow():
    import tensorflow as tf
    from keras import layers

    def lstm():
        cell, zero = layers.LSTMCell(1), tf.zeros([1, 1])
        cell.build((1, 1))
        cell.bias.assign(BIAS)
        return cell(zero, [zero, zero + 0.5])[1]

    return lambda x: tf.constant(x.reshape(1, 1, -1, 1)), {
        "same": lambda x, stride, dilation: tf.nn.conv2d(
            x, ONES.reshape(1, 3, 1, 1), stride, "SAME", dilations=dilation
        ),
        "average": layers.AveragePooling2D((1, 3), 1, "same"),
        "resize": lambda x, width, mode: tf.image.resize(x, (1, width), mode),
        "layer": lambda x: layers.LayerNormalization()(x[..., 0]),
        "rms": lambda x: layers.RMSNormalization()(x[..., 0]),
        "batch": lambda x: layers.BatchNormalization()(x, training=True),
        "group": layers.GroupNormalization(1),
        "lstm": lstm,
    }


def paddle():
    import paddle
    from paddle import nn
    from paddle.nn import functional

    def lstm():
        cell, zero = nn.LSTMCell(1, 1), paddle.zeros([1, 1])
        cell.bias_ih.set_value(BIAS)
        cell.bias_hh.set_value(0 * BIAS)
        return paddle.concat(cell(zero, (zero, zero + 0.5))[1])

    return paddle.to_tensor, {
        "same": lambda x, **options: functional.conv2d(x, paddle.to_tensor(ONES), padding="SAME", **options),
        "average": lambda x: functional.avg_pool2d(x, (1, 3), 1, (0, 1)),
        "ceil": lambda x: functional.max_pool2d(x, (1, 2), (1, 2), (0, 1), ceil_mode=True),
        "resize": lambda x, width, mode: functional.interpolate(x, (1, width), mode=mode),
        "layer": nn.LayerNorm(2),
        "batch": nn.BatchNorm2D(1),
        "group": nn.GroupNorm(1, 1),
        "lstm": lstm,
    }


def jax():
    import jax
    from flax import linen

    def applied(layer, x, **variables):
        return layer.apply(variables, x) if variables else layer.init_with_output(jax.random.key(0), x)[0]

    def same(x, stride, dilation):
        layer = linen.Conv(1, (1, 3), stride, "SAME", kernel_dilation=dilation, use_bias=False)
        return applied(layer, x, params={"kernel": ONES.reshape(1, 3, 1, 1)})

    return lambda x: x.reshape(1, 1, -1, 1), {
        "same": same,
        "average": lambda x: linen.avg_pool(x, (1, 3), padding="SAME"),
        "resize": lambda x, width, mode: jax.image.resize(x, (1, 1, width, 1), mode),
        "layer": lambda x: applied(linen.LayerNorm(), x[..., 0]),
        "rms": lambda x: applied(linen.RMSNorm(), x[..., 0]),
        "batch": lambda x: applied(linen.BatchNorm(use_running_average=False), x),
        "group": lambda x: applied(linen.GroupNorm(1), x),
        "lstm": lambda: "a matrix for each gate",
    }


def onnxruntime():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from onnx import numpy_helper, parser

    def run(nodes, **inputs):
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> one () => (y) {{ {nodes} }}')
        constants = {"one": np.ones(1, np.float32), "two": np.ones(2, np.float32), "zero": np.zeros(1, np.float32)}
        for name, array in {**constants, **inputs}.items():
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})[0]

    def same(x, stride, dilation):
        return run(
            f'y = Conv<auto_pad = "SAME_UPPER", strides = [1, {stride}], dilations = [1, {dilation}]>(x, w)',
            x=x,
            w=ONES,
        )

    def lstm():
        given = {"x": [[[0]]], "w": [[[0]] * 4], "b": [[*BIAS, 0, 0, 0, 0]], "c0": [[[0.5]]]}
        nodes = 'all, h, c = LSTM<hidden_size = 1>(x, w, w, b, "", x, c0) y = Concat<axis = 0>(h, c)'
        return run(nodes, **{name: np.array(value, np.float32) for name, value in given.items()})

    pooling = "kernel_shape = [1, {}], strides = [1, {}], pads = [0, 1, 0, 1]"
    return np.asarray, {
        "same": same,
        "average": lambda x: run(f"y = AveragePool<{pooling.format(3, 1)}>(x)", x=x),
        "ceil": lambda x: run(f"y = MaxPool<{pooling.format(2, 2)}, ceil_mode = 1>(x)", x=x),
        "resize": lambda x, width, mode: run(
            f'y = Resize<mode = "{mode.removeprefix("bi")}">(x, "", "", size)', x=x, size=[1, 1, 1, width]
        ),
        "layer": lambda x: run("y = LayerNormalization(x, two)", x=x),
        "rms": lambda x: run("y = RMSNormalization(x, two)", x=x),
        "batch": lambda x: run("y = BatchNormalization(x, one, zero, zero, variance)", x=x, variance=x.var((0, 2, 3))),
        "group": lambda x: run("y = GroupNormalization<num_groups = 1>(x, one, zero)", x=x),
        "lstm": lstm,
    }


def mindspore():
    from mindspore import Tensor, nn, ops

    def lstm():
        cell, zero = nn.LSTMCell(1, 1), ops.zeros((1, 1))
        cell.bias_ih.set_data(Tensor(BIAS))
        cell.bias_hh.set_data(Tensor(0 * BIAS))
        return ops.cat(cell(zero, (zero, zero + 0.5)))

    return Tensor, {
        "same": lambda x, **options: ops.Conv2D(1, (1, 3), pad_mode="same", **options)(x, Tensor(ONES)),
        "average": lambda x: ops.avg_pool2d(x, (1, 3), 1, (0, 0, 1, 1)),
        "ceil": lambda x: ops.max_pool2d(x, (1, 2), (1, 2), (0, 1), ceil_mode=True),
        "resize": lambda x, width, mode: ops.interpolate(x, (1, width), mode=mode),
        "layer": nn.LayerNorm((2,)),
        "batch": nn.BatchNorm2d(1).set_train(),
        "group": nn.GroupNorm(1, 1),
        "lstm": lstm,
    }


def caffe2():
    from caffe2.python import core, workspace

    def run(kind, *arrays, outputs=1, **arguments):
        inputs, names = [f"in{n}" for n in range(len(arrays))], [f"out{n}" for n in range(outputs)]
        for number, array in enumerate(arrays):
            workspace.FeedBlob(inputs[number], array if isinstance(array, np.ndarray) else np.array(array, np.float32))
        workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, names, **arguments))
        return workspace.FetchBlob(names[0])

    def resize(x, width, mode):
        if mode == "bicubic":
            return None
        kind = "ResizeNearest" if mode == "nearest" else "UpsampleBilinear"
        return run(kind, x, height_scale=1.0, width_scale=width / x.shape[-1])

    def lstm():
        h = run("LSTMUnit", [[[0]]], [[[0.5]]], [[BIAS]], np.ones(1, np.int32), np.zeros(1, np.int32), outputs=2)
        return [h, workspace.FetchBlob("out1")]

    return np.asarray, {
        "same": lambda x, stride, dilation: run(
            "Conv", x, ONES, kernels=[1, 3], legacy_pad=2, strides=[1, stride], dilations=[1, dilation]
        ),
        "average": lambda x: run("AveragePool", x, kernels=[1, 3], pads=[0, 1, 0, 1]),
        "resize": resize,
        "layer": lambda x: run("LayerNorm", x, outputs=3),
        "rms": lambda x: run("RMSNorm", x, [1, 1], [0, 0], outputs=2, axis=3),
        "batch": lambda x: run("SpatialBN", x, [1], [0], [0], [x.var()], is_test=True),
        "group": lambda x: run("GroupNorm", x, [1], [0], group=1, is_test=True),
        "lstm": lstm,
    }


def ask(convert, calls):
    def answer(name, row=None, **options):
        if name not in calls:
            return None
        given = [] if row is None else [convert(np.array(row, np.float32).reshape(1, 1, 1, -1))]
        try:
            result = calls[name](*given, **options)
        except Exception:
            if name != "same":
                raise
            return "raises"
        result = result.asnumpy() if hasattr(result, "asnumpy") else result
        return result if result is None or isinstance(result, str) else np.ravel(result).tolist()

    found = {
        "same": answer("same", [1, 2, 3, 4], stride=2, dilation=1),
        "same_dilated": answer("same", [1, 2, 3, 4], stride=1, dilation=2),
        "average": answer("average", [3, 3]),
        "ceil": answer("ceil", [1] * 5),
        "bilinear": answer("resize", [0, 4], width=4, mode="bilinear"),
        "nearest": answer("resize", range(12), width=3, mode="nearest"),
        "cubic": answer("resize", [0, 0, 0, 1, 0, 0, 0], width=14, mode="bicubic"),
        "shrinking": answer("resize", [0, 0, 0, 1, 0, 0, 0, 0], width=2, mode="bilinear"),
        **{name: answer(name, [-0.001, 0.001]) for name in ("layer", "rms", "batch", "group")},
        "lstm": answer("lstm"),
    }
    return {name: one for name, one in found.items() if one is not None}


print(json.dumps(ask(*globals()[sys.argv[1]]())))
