"""Opening a user's file: its size is checked before its content is read."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from tensorparity_core.errors import UsageError
from tensorparity_core.text import one_line

_MOST_TEXT_BYTES = 2**28
_LFS_POINTER = b"version https://git-lfs"
_NOT_TEXT = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1", b"%PDF-", b"{\\rtf")
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0e-\x1a]")  # what UTF-16 turns into when it is read as UTF-8


def first_bytes(path: Path, most_bytes: int) -> bytes:
    """Enough of a file to tell its format. Anything but a regular file of 1 to `most_bytes` bytes is refused."""
    try:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file.")
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a regular file. Name a file.")
        size = path.stat().st_size
        if size > most_bytes:
            raise UsageError(
                f"{path} is too large: {size >> 20:,} MiB, and the limit is {most_bytes >> 20:,} MiB. "
                "Use a smaller one."
            )
        if size == 0:
            raise UsageError(f"{path} is empty. Save or download it again.")
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if start == _LFS_POINTER:
        raise UsageError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    return start


def read_text(path: Path, encoding: str | None = None, warn: Callable[[str], None] | None = None) -> str:
    """The file's text, in the named encoding, or else in UTF-8, UTF-16 or UTF-32 as its first bytes say.

    A caller may leave `warn` out if text in the wrong encoding could not pass its own checks.
    """
    start = first_bytes(path, _MOST_TEXT_BYTES)
    if start.startswith(_NOT_TEXT):
        raise UsageError(
            f"{path} is a workbook, a document or a compressed file, not plain text. Save it as CSV or text in UTF-8."
        )
    codec = encoding or json.detect_encoding(start)
    try:
        content = path.read_bytes().decode(codec).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(codec, "replace").count("\n") + 1
        raise UsageError(
            f"{path}, line {line}, is not {codec.upper().removesuffix('-SIG')}. Save it as UTF-8, or name the "
            "encoding of --texts, as in --encoding cp1252."
        ) from None
    except LookupError:
        raise UsageError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from None

    guessed = not encoding and codec.endswith(("-le", "-be"))  # from zero bytes, as there is no byte-order mark
    if warn and (guessed or _CONTROL_CHARACTER.search(content)):
        doubt = "has no byte-order mark" if guessed else "holds control characters"
        warn(
            f"{path.name} {doubt}. Read as {codec.upper()}, it begins '{one_line(content[:200], 40)}'. "
            "If that is wrong, save it as UTF-8, or name the encoding of --texts with --encoding."
        )
    return content
