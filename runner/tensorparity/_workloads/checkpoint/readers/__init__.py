"""Readers of the files that only the bert command takes: weights, frozen graphs and vocabularies."""
