"""A model's WordPiece vocabulary, and whether it lower-cases."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorparity._inputs.files import read_text
from tensorparity._inputs.model_files import ModelFiles
from tensorparity_reports._errors import UsageError


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    lower_case: bool


def load(
    files: ModelFiles | None, named: Path | None, lower_case: bool | None, warn: Callable[[str], None]
) -> Vocabulary:
    """`named` and `lower_case` are the user's, and win over the model's files."""
    settings = (files and files.settings("tokenizer_config.json")) or {}
    if path := named or (files and files.find("vocab.txt")):
        # Not splitlines: real vocabularies have tokens that hold U+2028.
        tokens = [line.strip(" \t\r") for line in read_text(path).rstrip("\r\n").split("\n")]
    elif files and (saved := files.settings("tokenizer.json")):
        tokens, normalizer = _wordpiece(saved, files.source), saved.get("normalizer") or {}
        settings = {"do_lower_case": normalizer.get("lowercase"), **settings}
    else:
        raise UsageError(
            "Text needs the model's vocabulary. Name its vocab.txt with --vocab, or give ids with --inputs."
        )

    if lower_case is None:
        lower_case = settings.get("do_lower_case")
    if not isinstance(lower_case, bool):
        words = [token for token in tokens if token.removeprefix("##").isalpha()]
        lower_case = sum(word != word.lower() for word in words) <= len(words) / 100
        what, flag = ("is lower-cased", "--cased") if lower_case else ("keeps its case", "--lower-case")
        warn(f"Judging by the vocabulary, text {what}. If the model is otherwise, add {flag}.")
    standard = {
        "strip_accents": (None, lower_case),
        "tokenize_chinese_chars": (None, True),
        "do_basic_tokenize": (None, True),
    }
    for name, values in standard.items():
        if settings.get(name) not in values:
            warn(f"The model's tokenizer sets {name}, which Google's rule ignores. For your own ids, use --inputs.")
    kind = str(settings.get("tokenizer_class") or "Bert").removesuffix("Fast").removesuffix("Tokenizer")
    if kind not in ("Bert", "PreTrained", "TokenizersBackend", "DistilBert", "Electra"):
        warn(f"The model's tokenizer is a {kind}Tokenizer, and Google's rule ran. For your own ids, use --inputs.")
    if files and set(files.settings("added_tokens.json") or ()) - set(tokens):
        warn("The model has added tokens, which Google's rule does not know. For your own ids, use --inputs.")
    return Vocabulary(tokens, lower_case)


def _wordpiece(saved: dict[str, Any], source: str) -> list[str]:
    model = saved.get("model")
    ids = model.get("vocab") if isinstance(model, dict) and model.get("type", "WordPiece") == "WordPiece" else None
    if not isinstance(ids, dict) or not all(isinstance(n, int) and 0 <= n < 2 * len(ids) for n in ids.values()):
        raise UsageError(f"The tokenizer of {source} is not WordPiece. Tokenize the texts yourself, and use --inputs.")
    tokens = {number: token for token, number in ids.items()}
    return [tokens.get(number, f"[absent{number}]") for number in range(max(tokens, default=0) + 1)]
