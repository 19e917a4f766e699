"""A model's WordPiece vocabulary, and whether its text is lower-cased."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorparity._workloads.readers.files import read_text
from tensorparity._workloads.readers.model_files import ModelFiles
from tensorparity._workloads.readers.remarks import Remarks
from tensorparity_core.errors import UsageError

# Not splitlines: real vocabularies have tokens that hold U+2028. Python's csv module writes \r\r\n on Windows.
_LINE_END = re.compile("\r{0,2}\n|\r")
_BERT_TOKENIZERS = ("Bert", "PreTrained", "TokenizersBackend", "DistilBert", "Electra")
_NORMALIZER_NAMES = {  # what tokenizer.json calls the settings of tokenizer_config.json
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    lower_case: bool


def load(
    files: ModelFiles | None, named: Path | None, lower_case: bool | None, warn: Callable[[str], None]
) -> Vocabulary:
    """`named` and `lower_case` come from the user's flags, and win over the model's files."""
    settings = _settings(files, "tokenizer_config.json")
    tokenizer = _settings(files, "tokenizer.json")
    path = named
    if path is None and files:
        path = files.find("vocab.txt")

    if path:
        tokens = _from_lines(path, warn)
    else:
        if not files or not tokenizer:
            raise UsageError(
                "Text needs the model's vocabulary. Name its vocab.txt with --vocab, or give ids with --inputs."
            )
        tokens = _from_tokenizer(tokenizer, files.source)
        settings = _normalizer_settings(tokenizer) | settings

    if lower_case is None:
        lower_case = settings.get("do_lower_case")
    if not isinstance(lower_case, bool):
        lower_case = _guess_lower_case(tokens, warn)
    _warn_of_other_rules(settings, lower_case, warn)
    added = _settings(files, "added_tokens.json") | _added_tokens(tokenizer)
    if new := added.keys() - set(tokens):
        by_id = {added[token]: token for token in new if isinstance(added[token], int)}
        while len(tokens) in by_id:
            tokens.append(by_id[len(tokens)])
        warn(
            "The model has added tokens. Google's rule finds one only as a word of its own, without punctuation. "
            "For your own ids, use --inputs."
        )
    return Vocabulary(tokens, lower_case)


def _settings(files: ModelFiles | None, name: str) -> dict[str, Any]:
    if files is None:
        return {}
    return files.settings(name) or {}


def _from_lines(path: Path, warn: Callable[[str], None]) -> list[str]:
    """A token's id is its place in the file, so no line is left out."""
    content = read_text(path, warn=warn).rstrip(" \t\r\n")
    tokens = [line.strip(" \t") for line in _LINE_END.split(content)]
    remarks = Remarks(path)
    for line, token in enumerate(tokens, 1):
        if not token:
            remarks.add(line, "empty, but it takes an id. If the model was trained without it, delete it.")
    remarks.report(warn)
    return tokens


def _from_tokenizer(tokenizer: dict[str, Any], source: str) -> list[str]:
    """The tokens of a tokenizer.json, in the order of their ids."""
    not_wordpiece = UsageError(
        f"The tokenizer of {source} is not WordPiece. Tokenize the texts yourself, and use --inputs."
    )
    model = tokenizer.get("model")
    if not isinstance(model, dict) or model.get("type", "WordPiece") != "WordPiece":
        raise not_wordpiece
    ids = model.get("vocab")
    if not isinstance(ids, dict):
        raise not_wordpiece

    tokens: dict[int, str] = {}
    for token, number in ids.items():
        if not isinstance(number, int) or not 0 <= number < 2 * len(ids):  # ids may have gaps, but not huge ones
            raise not_wordpiece
        if number in tokens:
            raise UsageError(
                f"The tokenizer.json of {source} gives the id {number} to both {tokens[number]!r} and {token!r}. "
                "Name the model's vocab.txt with --vocab, or give ids with --inputs."
            )
        tokens[number] = token
    size = max(tokens, default=0) + 1
    return [tokens.get(number, f"[absent{number}]") for number in range(size)]


def _normalizer_settings(tokenizer: dict[str, Any]) -> dict[str, Any]:
    normalizer = tokenizer.get("normalizer")
    if not isinstance(normalizer, dict):
        return {}
    return {setting: normalizer.get(name) for setting, name in _NORMALIZER_NAMES.items()}


def _added_tokens(tokenizer: dict[str, Any]) -> dict[str, Any]:
    """Their ids. transformers 5 keeps them nowhere else."""
    entries = tokenizer.get("added_tokens")
    if not isinstance(entries, list):
        return {}
    return {str(entry.get("content")): entry.get("id") for entry in entries if isinstance(entry, dict)}


def _guess_lower_case(tokens: list[str], warn: Callable[[str], None]) -> bool:
    words = [token for token in tokens if token.removeprefix("##").isalpha()]
    with_capitals = [word for word in words if word != word.lower()]
    if len(with_capitals) <= len(words) / 100:
        warn("Judging by the vocabulary, text is lower-cased. If the model is otherwise, add --cased.")
        return True
    warn("Judging by the vocabulary, text keeps its case. If the model is otherwise, add --lower-case.")
    return False


def _warn_of_other_rules(settings: dict[str, Any], lower_case: bool, warn: Callable[[str], None]) -> None:
    """Texts are always tokenized by Google's rule, whatever the model's own tokenizer would do."""
    googles = {"strip_accents": lower_case, "tokenize_chinese_chars": True, "do_basic_tokenize": True}
    for name, value in googles.items():
        if settings.get(name) not in (None, value):
            warn(f"The model's tokenizer sets {name}, which Google's rule ignores. For your own ids, use --inputs.")
    class_name = str(settings.get("tokenizer_class") or "Bert")
    kind = class_name.removesuffix("Fast").removesuffix("Tokenizer")
    if kind not in _BERT_TOKENIZERS:
        warn(f"The model's tokenizer is a {kind}Tokenizer, and Google's rule ran. For your own ids, use --inputs.")
