"""Experiments on a spec's reference."""
