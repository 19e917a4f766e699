"""Readers of users' arrays, texts and checkpoints. A file that cannot be used raises UsageError."""
