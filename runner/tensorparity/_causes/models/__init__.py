"""Experiments on a source model."""
