"""Whole models, for `compare`."""
