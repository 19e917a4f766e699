"""The error that users see without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """Something the user can put right. The message gives the cause and the next step."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the nearest choice, or all of them when none is near."""
    choices = list(choices)
    near = difflib.get_close_matches(word.lower(), choices, n=1) or [c for c in choices if word and word in c][:1]
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(choices)}."
