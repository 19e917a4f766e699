import numpy as np
import torch
from torch.nn.utils.rnn import unpad_sequence

padded = torch.ones(2, 2, requires_grad=True)
lengths = torch.tensor([2, 1])

torch.cat(unpad_sequence(padded, lengths, batch_first=True)).sum().backward()
assert padded.grad.tolist() == [[1, 1], [1, 0]]
with np.testing.assert_raises_regex(RuntimeError, "a leaf Variable that requires grad"):
    unpad_sequence(padded, lengths)
