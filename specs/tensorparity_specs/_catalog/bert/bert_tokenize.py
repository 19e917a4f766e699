"""Texts to BERT's three inputs: [CLS] first [SEP] second [SEP], padded with 0. wordpiece.py has the rule."""

import string
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.bert import wordpiece
from tensorparity_specs._domain import affordable, within
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Output, Spec, changed, forced, known, switched

NAMES = ("input_ids", "input_mask", "segment_ids")


def reference(
    fp: Arithmetic,
    text_a: list[str],
    text_b: list[str] | None,
    vocab: list[str],
    max_length: int,
    lower_case: bool,
    slip: str = "",
) -> dict[str, Array]:
    ids = {token: index for index, token in enumerate(vocab)}
    start, stop = (101, 102) if "special-ids-assumed" in slip else (ids["[CLS]"], ids["[SEP]"])
    result = np.zeros((3, len(text_a), max_length), np.int64)
    for row, texts in enumerate(zip(text_a, text_b or [""] * len(text_a), strict=True)):
        first, second = (wordpiece.tokenize(text, ids, lower_case, slip) for text in texts)
        if "empty-text-unknown" in slip:
            first = first or [ids["[UNK]"]]
        if "cut-after-joining" not in slip:
            kept = wordpiece.truncate(len(first), len(second), max_length - 2 - bool(second), slip)
            first, second = first[: kept[0]], second[: kept[1]]
        closed = second or (text_b and "two-separators" in slip)
        joined = [start, *first, stop, *second, *([stop] if closed else [])][:max_length]
        if "pair-lost-after-empty-text" in slip and second and not first:
            joined = [start, stop, start]
        result[0, row, : len(joined)] = joined
        result[1, row, : len(joined)] = 1
        result[2, row, len(first) + 2 - (bool(second) and "separator-in-second-segment" in slip) : len(joined)] = 1
    return dict(zip(NAMES, result, strict=True))


WORDS = ["the", "a", "cat", "sat", "on", "mat", "hello", "world", "rain", "port", "tensor", "run", "fine", "wait"]
# "q" is in no token, which makes a word unknown from the middle. Accented, cased and folded forms have their own ids.
_CHARACTERS = (
    string.ascii_lowercase.replace("q", "") + string.digits + "ABCHW" + "éïÉßﬁ²ＡａοδσςΟΔΣд"
    "\u1112\u1161\u11ab\u1100\u116e\u11a8한국かきがぎ" + "知乎在家刷发现更大的世界\u3400\U00020000"
)
TOKENS = [
    *("[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", *WORDS),
    *("un", "##aff", "##able", "##ing", "##ning", "cafe", "café", "Café", "Cafe", "naive", "Hello", "World", "sep"),
    *(piece for character in _CHARACTERS for piece in (character, f"##{character}")),
    *string.punctuation,
    *"。、，！？“”—¿…♥",
]

TEXTS = {
    "pieces": ["unaffable running", "raining cats", "tensors 2026 a1b2", "unrunnable"],
    "unknown": ["the portque cat", "quit", "on 😀 mat", "hi😀there"],
    "capitals": ["Hello WORLD", "ABC CAT", "World Wait"],
    "punctuation": ["Hello, world!", "wait...(the cat's mat)", "a-b/c_d", '"run"?'],
    "symbols": ["$5^2`a+b", "a<b=c>d|e~f", "cat ##ing"],
    "unicode-punctuation": ["“hello”—world", "¿cat"],
    "whitespace": ["a\tb\nc\rd", "  the   cat ", "a\u00a0b\u3000c"],
    "invisible": ["hel\u200blo", "wor\u00adld"],
    "accents": ["Café naïve", "ÉCOLE résumé", "cafe\u0301 Ångström"],
    "cjk": ["在家刷知乎", "cat世界mat", "大猫家", "a\u3400b\U00020000c"],
    "cjk-punctuation": ["知乎。世界、家", "大，家！", "世界？"],
    "hangul-kana": ["한국", "がぎ かき"],
    "decomposed": ["cafe\u0301 nai\u0308ve", "E\u0301 a", "\u1112\u1161\u11ab \u304b\u3099"],
    "long-words": ["a" * 100, "the " + "b" * 201 + " cat"],
    "empty": ["the cat", "", "  "],
}
ORIGIN = {"text_a": ["知乎", "知乎"], "text_b": ["在家刷知乎", "知乎发现更大的世界"], "max_length": 32}


def domain(text_a: list[str], text_b: list[str] | None, vocab: list[str], max_length: int, **_: Any) -> Iterator[str]:
    if not text_a or len(text_a if text_b is None else text_b) != len(text_a):
        yield "text_a must hold a text, and text_b as many or be absent"
    yield from (f"the vocabulary lacks {token}" for token in ("[UNK]", "[CLS]", "[SEP]") if token not in vocab)
    yield from within("max_length", max_length, 5 if text_b else 3, why="the special tokens, and one of each text")
    yield from affordable("the result", len(text_a), max_length)


def inputs(
    draw: Draw,
    count: int = 3,
    words: int = 6,
    pair: bool = False,
    cut: str = "none",
    lower_case: bool = True,
    values: str = "words",
    filler: int = 0,
) -> Arguments:
    def sentences(fewest: int, most: int) -> list[str]:
        return [" ".join(draw.rng.choice(WORDS, size)) for size in draw.rng.integers(fewest, most + 1, count)]

    short, long = (1, words), (2 * words + 3, 3 * words + 6)
    text_a = sentences(*(short if cut in ("none", "second") else long)) if values == "words" else TEXTS[values]
    text_b = sentences(*(short if cut in ("none", "first") else long)) if pair else None
    if pair and cut.startswith("both"):  # the first text is shorter, as long and longer, in turn
        text_b = [
            f"{a} cat" if row % 3 == 0 else a if row % 3 == 1 else a.partition(" ")[2] for row, a in enumerate(text_a)
        ]
        text_b = [" ".join(reversed(text.split())) for text in text_b]
    # The special tokens move with the seed, so that assuming their ids fails.
    vocab = ["[PAD]", *(f"[unused{n + 1}]" for n in range(filler)), *draw.rng.permutation(TOKENS).tolist()]
    max_length = 2 * words + 3 + (cut == "both-odd") if values == "words" else 104 if values == "long-words" else 24
    return {"text_a": text_a, "text_b": text_b, "vocab": vocab, "max_length": max_length, "lower_case": lower_case}


def outputs(**_: Any) -> dict[str, Output]:
    return dict.fromkeys(NAMES, Output(("row", "token")))


def tags(
    pair: bool = False, cut: str = "none", lower_case: bool = True, values: str = "words", **_: Any
) -> Iterator[str]:
    yield from ["pair"] * pair + ["cased"] * (not lower_case) + ["truncated"] * (cut != "none")
    yield from ["odd-room"] * (pair and cut == "both-odd") + [values] * (values != "words")


def _case(name: str, **options: Any) -> Case:
    return Case(name, options, dtypes=["int32"])


def _open(name: str, text: str, **conventions: Any) -> Case:
    """A convention is a slip, or the text as that tokenizer reads it."""
    variants = {
        name.replace("_", " "): changed(reference, lambda read=read, **_: {"text_a": read})
        if isinstance(read, list)
        else partial(reference, slip=read)
        for name, read in conventions.items()
    }
    arguments = {"text_a": [text], "max_length": max(len(text), 12) + 4}
    return Case(name, kind="open", dtypes=["int32"], edit=lambda _: arguments, conventions=variants)


def _inside_a_word(name: str, character: str, **more: Any) -> Case:
    return _open(name, f"hel{character}lo", removes_it=["hello"], splits_there=["hel lo"], unknown_word=["q"], **more)


def _folded_when_lower_casing(fp: Arithmetic, lower_case: bool, **arguments: Any) -> dict[str, Array]:
    """The form that compatibility folding takes in tensorflow-text and MindSpore."""
    return reference(fp, lower_case=lower_case, slip="compatibility-folding" if lower_case else "", **arguments)


_LONG_WORDS = {"above_200_characters_is_unknown": "", "above_100_characters_is_unknown": "100-characters"}
_LONG_WORDS |= {f"above_{size}_bytes_is_unknown": f"{size}-bytes" for size in (100, 200)}
OPEN = [
    _inside_a_word("control-character", "\x07"),
    _inside_a_word("nul", "\0", ends_the_text=["hel"]),
    _inside_a_word("replacement-character", "\ufffd"),
    _inside_a_word("private-use", "\ue000"),
    _inside_a_word("unassigned", "\u0378"),
    _inside_a_word("line-separator", "\u2028"),
    _open("final-sigma", "ΟΔΟΣ", final_sigma="", ordinary_sigma="plain-sigma"),
    _open("compatibility-forms", "straße ﬁne Ａ x² wait…", keeps_them="", folds_them="compatibility-folding"),
    _open("variation-selector", "a ♥\ufe0f b", removes_it="", unknown_word=["a q b"]),
    _open("cjk-extension-e", "a\U0002b820b", splits_it_off="", unknown_word=["q"]),
    _open("longest-word", " ".join(["д" * 60, "a" * 101, "д" * 101]), **_LONG_WORDS),
    _open("special-token-in-text", "a [SEP] b [MASK]", ordinary_text="", special_token="special-tokens"),
    Case(
        "empty-second-text",
        kind="open",
        dtypes=["int32"],
        edit=lambda _: {"text_a": ["the cat", "a mat"], "text_b": ["", "sat"]},
        conventions={"one separator": reference, "two separators": partial(reference, slip="two-separators")},
    ),
]

SPEC = Spec(
    name="bert_tokenize",
    family="bert",
    summary="Texts to BERT's ids, mask and segments, by Google's WordPiece rule",
    inputs=inputs,
    reference=reference,
    exact=True,
    outputs=outputs,
    domain=domain,
    cases=[
        Case("origin-cubert", dtypes=["int32"], tags=["origin", "pair", "cjk"], edit=lambda _: ORIGIN),
        _case("words"),
        _case("pairs", pair=True),
        _case("pairs-empty-first", pair=True, values="empty", words=4),
        _case("one-text", count=1, words=1),
        _case("many-texts", count=67, pair=True),
        _case("many-tokens", words=300, pair=True),
        _case("many-words", filler=65_600),
        _case("truncated", cut="first"),
        *(_case(f"pairs-truncated-{cut}", pair=True, cut=cut) for cut in ("first", "second", "both-even", "both-odd")),
        *(_case(values, values=values) for values in TEXTS),
        *(
            _case(f"cased-{values}", values=values, lower_case=False)
            for values in ("capitals", "accents", "cjk", "invisible", "cjk-punctuation", "hangul-kana", "decomposed")
        ),
        *OPEN,
    ],
    mistakes=[
        known("case-kept", forced(reference, lower_case=False)),
        known("always-lower-cased", forced(reference, lower_case=True)),
        switched("accents-kept", reference),
        switched("accents-always-stripped", reference),
        switched("compatibility-folding", reference),
        known("compatibility-folding", _folded_when_lower_casing),
        switched("composed-to-nfc", reference),
        switched("always-decomposed", reference),
        switched("split-at-format-characters", reference),
        switched("empty-text-unknown", reference),
        switched("pair-lost-after-empty-text", reference),
        switched("cjk-not-split", reference),
        switched("ascii-symbols-not-split", reference),
        switched("ascii-punctuation-only", reference),
        switched("shortest-piece-first", reference),
        switched("known-pieces-kept", reference),
        switched("special-ids-assumed", reference),
        switched("separator-in-second-segment", reference),
        switched("odd-token-to-second", reference),
        switched("second-text-cut-first", reference),
        switched("cut-after-joining", reference),
    ],
    space={
        "count": range(1, 20),
        "words": range(1, 40),
        "pair": [False, True],
        "cut": ["none", "first", "both-even", "both-odd"],
        "lower_case": [True, False],
    },
    space_dtypes=["int32"],
    tags=tags,
)
