"""rescnn.py as a channels-last functional Keras model."""

import keras
from keras import layers
from rescnn_weights import BLOCKS, weights


def build(bug=None):
    w = weights()

    def conv_bn(x, name, conv, bn, stride=1):
        kernel = w[f"{conv}.weight"].transpose(2, 3, 1, 0)
        if (bug, name) == ("kernel_axes_swapped", "res3_b"):
            kernel = w[f"{conv}.weight"].T
        size, filters = kernel.shape[0], kernel.shape[-1]
        padding = "same"
        if stride > 1 and size > 1 and (bug, name) != ("same_padding", "res2_a"):
            x, padding = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x), "valid"
        layer = layers.Conv2D(filters, size, stride, padding, use_bias=False, name=f"{name}_conv")
        x = layer(x)
        layer.set_weights([kernel])

        epsilon = 1e-3 if (bug, name) == ("default_epsilon", "res1_b") else 1e-5
        layer = layers.BatchNormalization(epsilon=epsilon, name=f"{name}_bn")
        x = layer(x)
        if (bug, name) == ("statistics_not_loaded", "res2_proj"):
            layer.gamma.assign(w[f"{bn}.weight"])
            layer.beta.assign(w[f"{bn}.bias"])
        else:
            layer.set_weights([w[f"{bn}.{key}"] for key in ("weight", "bias", "running_mean", "running_var")])
        return x

    image = keras.Input((3, 32, 32), name="image")
    x = layers.Permute((2, 3, 1))(image)
    x = layers.ReLU()(conv_bn(x, "entry", "stem.conv", "stem.bn"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))  # zeros are as good as -inf after a ReLU
    for i, (_, _, stride) in enumerate(BLOCKS):
        name, old = f"res{i + 1}", f"blocks.{i}"
        shortcut = x
        if stride > 1:
            shortcut = conv_bn(x, f"{name}_proj", f"{old}.downsample.0", f"{old}.downsample.1", stride)
        x = layers.ReLU()(conv_bn(x, f"{name}_a", f"{old}.conv1", f"{old}.bn1", stride))
        x = conv_bn(x, f"{name}_b", f"{old}.conv2", f"{old}.bn2")
        if (bug, name) != ("shortcut_dropped", "res3"):
            x = layers.Add()([shortcut, x])
        x = layers.ReLU()(x)
    x = layers.Flatten()(layers.AveragePooling2D(4)(x))

    kernel = w["head.fc.weight"].T
    if bug != "flatten_order":
        kernel = kernel.reshape(32, 2, 2, 10).transpose(1, 2, 0, 3).reshape(-1, 10)
    dense = layers.Dense(10, name="predictions")
    logits = dense(x)
    dense.set_weights([kernel, w["head.fc.bias"]])
    return keras.Model(image, logits)


def model():
    return build()


def default_epsilon():
    """One batch norm keeps Keras's epsilon of 1e-3."""
    return build("default_epsilon")


def same_padding():
    """The strided convolution uses 'same', which pads only the bottom and the right."""
    return build("same_padding")


def statistics_not_loaded():
    """The shortcut's batch norm gets its gain and bias but not its running statistics."""
    return build("statistics_not_loaded")


def kernel_axes_swapped():
    """One kernel is converted with .T, which also swaps its height and width."""
    return build("kernel_axes_swapped")


def shortcut_dropped():
    """The last block does not add its shortcut."""
    return build("shortcut_dropped")


def flatten_order():
    """The dense kernel is not reordered for a channels-last flatten."""
    return build("flatten_order")
