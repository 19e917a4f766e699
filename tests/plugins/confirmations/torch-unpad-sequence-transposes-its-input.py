import torch
from torch.nn.utils.rnn import unpad_sequence

original = torch.arange(6.0).reshape(3, 2)
lengths = torch.tensor([2, 1])

batch_major = original.T.clone()
unpad_sequence(batch_major, lengths, batch_first=True)
assert torch.equal(batch_major, original.T)

time_major = original.clone()
sequences = unpad_sequence(time_major, lengths)
assert [sequence.tolist() for sequence in sequences] == [[0, 2], [1]]
assert torch.equal(time_major, original.T)  # it should still be the original
