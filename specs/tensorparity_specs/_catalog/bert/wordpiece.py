"""The rule of Google's original BERT tokenizer, and of its pair truncation. `slip` names a variant."""

import re
import string
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby

_CJK = re.compile(
    "([\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f])"
)
_SPECIAL = re.compile(r"(\[(?:CLS|SEP|MASK|PAD|UNK)\])")
# The longest word that is not [UNK]: how many, and of what.
_LIMITS = {"100-characters": (100, "utf-32-le", 4), "100-bytes": (100, "utf-8", 1), "200-bytes": (200, "utf-8", 1)}


def tokenize(text: str, ids: Mapping[str, int], lower_case: bool, slip: str = "") -> list[int]:
    found = []
    for part in _SPECIAL.split(text) if "special-tokens" in slip else [text]:
        whole = "special-tokens" in slip and _SPECIAL.fullmatch(part)
        for word in [part] if whole else _words(part, lower_case, slip):
            found += _pieces(word, ids, slip)
    return found


def truncate(first: int, second: int, room: int, slip: str = "") -> tuple[int, int]:
    """How many tokens of a pair stay. The longer text loses one at a time, and on a tie the second does."""
    if "second-text-cut-first" in slip:
        return min(first, room), max(min(second, room - first), 0)
    share = room // 2 if "odd-token-to-second" in slip and first <= second else (room + 1) // 2
    kept = min(first, max(share, room - second))
    return kept, min(second, room - kept)


def _words(text: str, lower_case: bool, slip: str) -> Iterator[str]:
    if "compatibility-folding" in slip:
        text = unicodedata.normalize("NFKC", text)
        text = text.casefold() if lower_case else text
    elif "composed" in slip:
        text = unicodedata.normalize("NFD" if "decomposed" in slip else "NFC", text)
    elif "split-at-format-characters" in slip and not lower_case:
        text = "".join(" " if unicodedata.category(character) == "Cf" else character for character in text)
    text = "".join(map(_cleaned, text))
    for word in (text if "cjk-not-split" in slip else _CJK.sub(r" \1 ", text)).split():
        if lower_case:
            word = "".join(map(str.lower, word)) if "plain-sigma" in slip else word.lower()
        if (lower_case and "accents-kept" not in slip) or "accents-always-stripped" in slip:
            word = "".join(c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
        for marks, run in groupby(word, lambda character: _is_punctuation(character, slip)):
            yield from (" " if marks else "").join(run).split()


def _cleaned(character: str) -> str:
    category = unicodedata.category(character)
    if character in "\t\n\r" or category == "Zs":
        return " "
    return "" if category in ("Cc", "Cf") or character == "\ufffd" else character


def _is_punctuation(character: str, slip: str) -> bool:
    by_ascii = character in string.punctuation and "ascii-symbols-not-split" not in slip
    by_unicode = unicodedata.category(character)[0] == "P" and (
        character.isascii() or "ascii-punctuation-only" not in slip
    )
    return by_ascii or by_unicode


def _pieces(word: str, ids: Mapping[str, int], slip: str) -> list[int]:
    """Greedily, the longest piece first. One gap makes the whole word unknown."""
    most, encoding, unit = _LIMITS.get(slip, (200, "utf-32-le", 4))
    if len(word.encode(encoding, "surrogatepass")) > most * unit:
        return [ids["[UNK]"]]
    pieces, start = list[int](), 0
    while start < len(word):
        prefix, ends = "##" if start else "", range(start + 1, len(word) + 1)
        end = next(
            (e for e in (ends if "shortest-piece-first" in slip else ends[::-1]) if prefix + word[start:e] in ids), 0
        )
        if not end:
            return [*(pieces if "known-pieces-kept" in slip else []), ids["[UNK]"]]
        pieces.append(ids[prefix + word[start:end]])
        start = end
    return pieces
