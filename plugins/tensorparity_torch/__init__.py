"""The specs on PyTorch."""
