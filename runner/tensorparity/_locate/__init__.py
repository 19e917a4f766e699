"""Finds a model's first wrong op, by pairing the tensors and weights of two traces."""
