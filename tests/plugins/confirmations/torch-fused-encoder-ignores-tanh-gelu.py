import torch
from torch import nn

torch.manual_seed(0)
options = {"dropout": 0.0, "batch_first": True, "dtype": torch.float64}
layer = nn.TransformerEncoderLayer(16, 2, 24, activation=nn.GELU(approximate="tanh"), **options).eval()
x = torch.randn(2, 5, 16, dtype=torch.float64)

plain = layer(x)  # parameters that need a gradient keep it off the fused path
with torch.no_grad():
    fused = layer(x)
layer.activation = nn.GELU()
erf = layer(x)

assert (fused - plain).abs().max() > 1e-5
assert (fused - erf).abs().max() < 1e-12
