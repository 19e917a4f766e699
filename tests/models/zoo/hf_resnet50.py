"""microsoft/resnet-50, unchanged and with planted bugs, for export to ONNX."""

import numpy as np
from torch import nn
from transformers import AutoModelForImageClassification

NAME = "microsoft/resnet-50"


def model():
    return AutoModelForImageClassification.from_pretrained(NAME).eval()


def inputs():
    """Coloured tiles with a little noise, in the range of normalized images."""
    rng = np.random.default_rng(17)
    tiles = rng.uniform(-1.5, 1.5, (2, 3, 7, 7)).repeat(32, 2).repeat(32, 3)
    return {"pixel_values": (tiles + rng.normal(0, 0.1, tiles.shape)).astype(np.float32)}


def ceil_mode_pool():
    """The stem's pool is Caffe's: no padding and ceil mode, which gives the same shape."""
    net = model()
    net.resnet.embedder.pooler = nn.MaxPool2d(3, 2, ceil_mode=True)
    return net


def norm_epsilon():
    """One batch norm has Keras's epsilon of 1e-3 instead of 1e-5."""
    net = model()
    net.resnet.encoder.stages[0].layers[1].layer[2].normalization.eps = 1e-3
    return net


def kernel_axes_swapped():
    """One 3x3 kernel has its height and width swapped."""
    net = model()
    weight = net.resnet.encoder.stages[2].layers[3].layer[1].convolution.weight
    weight.data = weight.data.transpose(2, 3).contiguous()
    return net


def relu_before_add():
    """One bottleneck applies a ReLU to its branch before it adds the shortcut."""
    net = model()
    net.resnet.encoder.stages[3].layers[1].layer[2].activation = nn.ReLU()
    return net
