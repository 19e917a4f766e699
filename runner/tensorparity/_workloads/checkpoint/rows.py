"""The user's texts and ids, checked against the model and cut into batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tensorparity._workloads.checkpoint.readers.checkpoint import Checkpoint
from tensorparity._workloads.checkpoint.readers.vocabulary import Vocabulary
from tensorparity._workloads.readers import arrays
from tensorparity._workloads.readers.columns import Text
from tensorparity_core.array_files import Array
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_core.text import count, listed, one_line
from tensorparity_specs import Arithmetic, Spec
from tensorparity_specs.internal import Arguments

BATCH_TOKENS = 1024  # enough to outweigh a call's overhead, while bert-base's reference takes about 0.8 GB
_CHUNK = 256  # texts tokenized in one call
_STEP = 8  # widths are multiples of it, so that compilers meet few shapes
# The name of each input in the spec, and in transformers.
_NAMES = {"input_ids": "input_ids", "input_mask": "attention_mask", "segment_ids": "token_type_ids"}

Ids = dict[str, Array]  # input_ids, input_mask and segment_ids


@dataclass
class Rows:
    """All rows of a run. They are numbered from 0, the texts first and then the rows of ids."""

    texts: Sequence[Text] = ()
    vocabulary: Vocabulary | None = None
    max_length: int = 0  # at which the texts are cut
    batches: list[tuple[int, Ids]] = field(default_factory=list)  # each with the number of its first row
    widths: list[int] = field(default_factory=list)  # of each row, without padding that the user did not ask for

    def add(self, ids: Ids, trim: bool) -> None:
        """With `trim`, each batch is only as wide as it must be."""
        rows, full = ids["input_ids"].shape
        widths = ids["input_mask"].sum(axis=1) if trim else np.full(rows, full)
        start = 0
        while start < rows:
            needed = np.minimum(-(-np.maximum.accumulate(widths[start : start + BATCH_TOKENS]) // _STEP) * _STEP, full)
            size = max(int((needed * np.arange(1, len(needed) + 1) <= BATCH_TOKENS).sum()), 1)
            batch = {
                name: array[start : start + size, : needed[size - 1]].astype(np.int64) for name, array in ids.items()
            }
            self.batches.append((len(self.widths) + start, batch))
            start += size
        self.widths += widths.tolist()

    def chunks(self) -> Iterator[range]:
        """The rows of text, as many at a time as one call of bert_tokenize takes."""
        return (range(start, min(start + _CHUNK, len(self.texts))) for start in range(0, len(self.texts), _CHUNK))

    def call(self, rows: Sequence[int]) -> Arguments:
        assert self.vocabulary
        first, second = zip(*(self.texts[row] for row in rows), strict=True)
        return {
            "text_a": list(first),
            "text_b": list(second) if any(text.strip() for text in second) else None,
            "vocab": self.vocabulary.tokens,
            "max_length": self.max_length,
            "lower_case": self.vocabulary.lower_case,
        }

    def text(self, row: int) -> str:
        return one_line(" | ".join(filter(None, self.texts[row])), 200) if row < len(self.texts) else ""

    def token(self, number: int) -> str:
        known = self.vocabulary and 0 <= number < len(self.vocabulary.tokens)
        return self.vocabulary.tokens[number] if self.vocabulary and known else f"id {number}"


def of_texts(
    texts: Sequence[Text],
    vocabulary: Vocabulary,
    max_length: int | None,
    checkpoint: Checkpoint,
    specs: tuple[Spec, Spec],
    warn: Callable[[str], None],
) -> Rows:
    """`specs` are bert and bert_tokenize."""
    bert, tokenize = specs
    # Embeddings are often padded to a round size.
    size = checkpoint.size("vocab_size")
    if not 0 <= size - len(vocabulary.tokens) <= size // 50:
        warn(
            f"The vocabulary has {len(vocabulary.tokens):,} tokens and the model {size:,}. Is it the right one, whole?"
        )
    rows = Rows(texts, vocabulary, max_length or checkpoint.size("max_position_embeddings"))
    full = 0
    for numbers in rows.chunks():
        arguments = rows.call(numbers)
        for number in numbers:
            try:
                "".join(texts[number]).encode()
            except UnicodeEncodeError:
                raise UsageError(
                    f"The text of row {number} is not valid Unicode: {rows.text(number)}. Correct it."
                ) from None
        assert tokenize.domain
        for problem in tokenize.domain(**arguments):
            raise UsageError(f"Cannot tokenize: {problem}. Check --vocab and --max-length.")
        ids = tokenize.reference(Arithmetic(), **arguments)
        _vet(
            ids,
            checkpoint,
            bert,
            f"In the texts from row {numbers[0]} on",
            "Use the model's own vocabulary, and pairs only if it has two token types.",
        )
        full += int(ids["input_mask"][:, -1].sum())
        rows.add(ids, trim=not max_length)
    if full:
        warn(f"{count(full, 'text')} reached the limit of {rows.max_length} tokens, at which longer ones are cut.")
    return rows


def read_ids(
    path: Path, max_length: int | None, checkpoint: Checkpoint, bert: Spec, warn: Callable[[str], None]
) -> Ids:
    stored = arrays.read(path)
    ids = {}
    for name, other in _NAMES.items():
        if name in stored and other in stored and not np.array_equal(stored[name], stored[other]):
            raise UsageError(f"{path} has both {name} and {other}, and they differ. Keep one.")
        if (array := stored.get(name, stored.get(other))) is not None:
            ids[name] = np.atleast_2d(arrays.converted(name, array, "int64"))
    unused = [name for name in stored if name not in (*_NAMES, *_NAMES.values())]
    if "input_ids" not in ids:
        raise UsageError(
            f"{path} has no input_ids, only {listed(stored, 8) or 'nothing'}. Save the ids under that name."
        )
    absent = [name for name in _NAMES if name not in ids]
    for name in unused:
        if (hint := suggestion(name, [*absent, *map(_NAMES.__getitem__, absent)])).endswith("?"):
            raise UsageError(f"{path} has {name!r}, which is no input of BERT. {hint} Rename it, or remove it.")
    if unused:
        warn(f"{listed(unused)} in {path.name} is no input of BERT, and is left out.")
    if "input_mask" in absent:
        warn(f"{path.name} has no input_mask, so every token is attended to, padding too.")
    ids = {"input_mask": np.ones_like(ids["input_ids"]), "segment_ids": np.zeros_like(ids["input_ids"]), **ids}
    _vet(ids, checkpoint, bert, f"In {path}", "Correct the file.")
    if max_length and ids["input_ids"].shape[1] > max_length:
        raise UsageError(
            f"{path} has rows of {ids['input_ids'].shape[1]} ids, and --max-length cuts only texts. Drop it."
        )
    return ids


def _vet(ids: Ids, checkpoint: Checkpoint, bert: Spec, where: str, step: str) -> None:
    assert bert.domain
    if problem := next(iter(bert.domain(**ids, weights=checkpoint.weights, **checkpoint.settings)), None):
        raise UsageError(f"{where}, {problem}. {step}")
