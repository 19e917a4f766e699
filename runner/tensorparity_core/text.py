"""Keeps text from backends and users from acting as anything but text."""

import re
from collections.abc import Iterable

# Control characters other than tab and newline, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with such characters spelled out, as in \\x1b."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def one_line(text: str, width: int = 300) -> str:
    """Printable text on one line, cut to the width."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else f"{line[: width - 3]}..."


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(words: Iterable[str], most: int = 4) -> str:
    """The distinct words as a phrase: "a, b and c", or "a, b and 3 more"."""
    shown = list(dict.fromkeys(words))
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def ratio_text(ratio: float) -> str:
    if ratio < 10:
        return f"{ratio:.2g}"
    if ratio < 1e5:
        return f"{ratio:,.0f}"
    return f"{ratio:.0e}".replace("+0", "").replace("+", "")


def value_text(value: float, dtype: str) -> str:
    """An element of an array, with as many digits as its dtype holds."""
    digits = {"float64": 17, "float32": 9}.get(dtype, 5)
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def gigabytes(size: float) -> str:
    """`size` is in bytes."""
    return f"{float(f'{size / 1e9:.3g}'):,g} GB"
