"""Masks, comparisons and attention."""
