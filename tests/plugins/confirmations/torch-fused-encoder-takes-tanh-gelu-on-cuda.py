import torch
from torch import nn

torch.manual_seed(0)
torch.backends.cuda.matmul.allow_tf32 = False
layer = nn.TransformerEncoderLayer(16, 2, 24, activation=nn.GELU(), dropout=0.0, batch_first=True).cuda().eval()
x = torch.randn(2, 5, 16).cuda()

plain = layer(x)  # parameters that need a gradient keep it off the fused path
with torch.no_grad():
    fused = layer(x)
layer.activation = nn.GELU(approximate="tanh")
tanh = layer(x)

assert (fused - plain).abs().max() > 2e-5
assert (fused - tanh).abs().max() < 5e-6
