"""Keeps text from backends and users from acting as anything but text."""

import re

# Control characters other than tab and newline, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with such characters spelled out, as in \\x1b."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)
