import numpy as np
import torch

x = np.arange(26, dtype=np.float32).reshape(1, 1, 1, 26)
read = torch.nn.functional.interpolate(torch.tensor(x), (1, 22), mode="nearest").numpy()

assert np.flatnonzero(read.ravel() != np.arange(22) * 26 // 22).tolist() == [11]
assert read.ravel()[11] == 12
