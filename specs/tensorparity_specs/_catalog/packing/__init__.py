"""Sequences of different lengths, padded or packed into one array."""
