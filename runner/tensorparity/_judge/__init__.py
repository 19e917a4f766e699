"""Compares an answer with the expected one, counts what was covered, and decides the status."""
