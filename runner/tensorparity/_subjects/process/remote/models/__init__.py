"""Serves one whole model in its own interpreter. docs/model-loaders.md is the contract with the loaders."""
