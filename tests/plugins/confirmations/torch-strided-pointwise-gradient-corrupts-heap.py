import resource
import subprocess
import sys

import torch

if len(sys.argv) == 1:
    assert subprocess.run([sys.executable, "-I", __file__, "contiguous_format"]).returncode == 0
    assert subprocess.run([sys.executable, "-I", __file__, "channels_last"]).returncode < 0
    sys.exit()

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
torch.set_num_threads(1)
for _ in range(200):
    x = torch.ones(2, 3, 8, 10).to(memory_format=getattr(torch, sys.argv[1])).requires_grad_()
    weight = torch.ones(4, 3, 1, 1, requires_grad=True)
    torch.nn.functional.conv2d(x, weight, stride=2).sum().backward()
