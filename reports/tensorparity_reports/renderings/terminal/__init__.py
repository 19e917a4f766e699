"""A report as one screen of text."""
