"""Judges a whole model against a trusted one, and finds the first wrong op. docs/comparing.md has the method."""
