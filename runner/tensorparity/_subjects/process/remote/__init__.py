"""Runs outside the host, on Python 3.9 and NumPy 1.23 or later, and imports nothing else of ours."""
