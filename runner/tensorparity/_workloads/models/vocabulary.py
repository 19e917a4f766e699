"""Puts the tokens that a report names into words, from whichever model has a tokenizer."""

import contextlib
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from tensorparity._judge.models.measuring import ModelPair
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process import model
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed
from tensorparity._workloads.readers.hub import HubFiles
from tensorparity_core.array_files import Array
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.compared import OutputFigures

_MOST_CLASSES = 1000
_CONTEXT = 6  # tokens


class TokenTexts:
    def __init__(self, repository: HubFiles | None) -> None:
        """`repository` is the source's. Its tokenizer is fetched when a token first needs its text."""
        self._repository = repository
        self._lacking: set[tuple[str, bool]] = set()  # by a model's name, and whether it is the source

    def with_texts(self, figures: OutputFigures, both: ModelPair, are_own: bool) -> OutputFigures:
        """Only inputs that `are_own`, and not made up, are worth showing as a token's context."""
        if not figures.changes:
            return figures
        ids = _ids(both, figures.shape) if are_own else None
        rows = [
            [*change.labels, *([] if ids is None else ids[change.index[0], : change.index[1] + 1][-_CONTEXT:].tolist())]
            for change in figures.changes
        ]
        distinct = sorted({number for row in rows for number in row})
        if not (texts := self._texts(distinct, figures.shape[-1], both)):
            return figures
        of = dict(zip(distinct, texts, strict=True))
        changes = [
            replace(change, tokens=[of[number] for number in row[:2]], context=[of[number] for number in row[2:]])
            for change, row in zip(figures.changes, rows, strict=True)
        ]
        return replace(figures, changes=changes)

    def namer(self, both: ModelPair) -> Callable[[list[int], int], list[str]]:
        return lambda ids, of: [repr(token) for token in self._texts(ids, of, both) or ids]

    def _texts(self, ids: Sequence[int], of: int, both: ModelPair) -> list[str]:
        """Nothing, where `of` counts no vocabulary or neither model knows it."""
        source, target = both.source.side, both.target.side
        sizes = {parameter.high for side in (source, target) for parameter in side.description.inputs}
        if len(source.description.labels) == of or not (of > _MOST_CLASSES or of in sizes):
            return []
        return self._asked(source, ids, is_source=True) or self._asked(target, ids, is_source=False)

    def _asked(self, side: Side, ids: Sequence[int], is_source: bool) -> list[str]:
        if not side.can("tokens") or (side.name, is_source) in self._lacking:
            return []
        try:
            return list(model.ask(side.process(), "tokens", ids=list(ids))["tokens"])
        except (Failed, Died):
            if is_source and self._fetched():
                return self._asked(side, ids, is_source)
            self._lacking.add((side.name, is_source))
            return []

    def _fetched(self) -> bool:
        repository, self._repository = self._repository, None
        with contextlib.suppress(UsageError):
            return bool(repository and repository.find("tokenizer.json") and repository.find("tokenizer_config.json"))
        return False


def _ids(both: ModelPair, shape: Sequence[int]) -> Array | None:
    """The input that has a token for each row of an output."""
    fitting = {
        name: array
        for name, array in both.source.inputs.items()
        if array.dtype.kind == "i" and len(shape) == 3 and array.shape == tuple(shape[:2]) and not is_structural(name)
    }
    return fitting.get(min(fitting, key=lambda name: not name.startswith("decoder"), default=""))
