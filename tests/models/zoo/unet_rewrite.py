"""unet.py rewritten in torch for export to ONNX: flat stages, explicit padding, group norm from primitives."""

import torch
from torch import nn
from torch.nn import functional
from unet_weights import BLOCKS, inputs, weights  # noqa: F401


def parameter(array):
    return nn.Parameter(torch.from_numpy(array))


class ConvUnit(nn.Module):
    def __init__(self, w, block, n, bug):
        super().__init__()
        self.kernel, self.bias = parameter(w[f"{block}.conv{n}.weight"]), parameter(w[f"{block}.conv{n}.bias"])
        self.gamma = parameter(w[f"{block}.norm{n}.weight"][:, None, None])
        self.beta = parameter(w[f"{block}.norm{n}.bias"][:, None, None])
        self.pad_mode = "replicate" if (bug, block, n) == ("edge_padding", "down1.block", 2) else "reflect"
        self.groups = len(self.bias) // 4 if (bug, block, n) == ("group_size_for_count", "down2.block", 1) else 4

    def forward(self, x):
        x = functional.conv2d(functional.pad(x, (1, 1, 1, 1), self.pad_mode), self.kernel, self.bias)
        grouped = x.reshape(x.shape[0], self.groups, -1)
        centred = grouped - grouped.mean(2, keepdim=True)
        variance = (centred * centred).mean(2, keepdim=True)
        x = (centred / torch.sqrt(variance + 1e-5)).reshape(x.shape) * self.gamma + self.beta
        return x * torch.sigmoid(x)


class Segmenter(nn.Module):
    def __init__(self, w, bug):
        super().__init__()
        self.bug = bug
        self.stages = nn.ModuleList(nn.Sequential(*(ConvUnit(w, name, n, bug) for n in (1, 2))) for name in BLOCKS)
        self.deconv = nn.ConvTranspose2d(32, 16, 4, 2, 1)
        kernel = w["up2.upsample.weight"]
        self.deconv.weight = parameter(kernel[..., ::-1, ::-1].copy() if bug == "deconv_kernel_flipped" else kernel)
        self.deconv.bias = parameter(w["up2.upsample.bias"])
        self.project = nn.Conv2d(16, 4, 1, bias=bug != "bias_dropped")
        self.project.weight = parameter(w["outc.weight"])
        if self.project.bias is not None:
            self.project.bias = parameter(w["outc.bias"])

    def forward(self, image):
        x, skips = image, []
        for stage in self.stages[:2]:
            skips.append(stage(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.stages[2](x)
        x = functional.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=self.bug != "half_pixel_resize")
        x = self.deconv(self.stages[3](torch.cat([skips[1], x], 1)))
        x = torch.cat([x, skips[0]] if self.bug == "skip_order" else [skips[0], x], 1)
        return {"logits": self.project(self.stages[4](x))}


def build(bug=None):
    return Segmenter(weights(), bug).eval()


def model():
    return build()


def edge_padding():
    """One convolution pads by repeating the edge instead of reflecting."""
    return build("edge_padding")


def group_size_for_count():
    """One group norm takes 4 as the size of a group instead of the number of groups."""
    return build("group_size_for_count")


def half_pixel_resize():
    """The resize does not align the corners."""
    return build("half_pixel_resize")


def deconv_kernel_flipped():
    """The transposed convolution's kernel is flipped, as for a plain convolution."""
    return build("deconv_kernel_flipped")


def skip_order():
    """The last skip connection is concatenated second instead of first."""
    return build("skip_order")


def bias_dropped():
    """The output projection has no bias."""
    return build("bias_dropped")
