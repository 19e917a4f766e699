"""Readers of users' arrays, texts and model folders. A file that cannot be used raises UsageError."""
