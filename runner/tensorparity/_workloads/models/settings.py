"""Holds the settings that a target states against the source's. They only advise, since the arithmetic decides."""

import contextlib
import math
from collections.abc import Iterator

from tensorparity._locate import unrounding
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed
from tensorparity_core.errors import UsageError

_OF_ANOTHER_MODEL = ("vocabulary", "width")


def refuse_another_model(source: Loaded, target: Loaded) -> None:
    """Only for a file that was converted from the source."""
    for word, sentence in _differences(source, target):
        if word in _OF_ANOTHER_MODEL and target.side.can("prepare"):
            raise _another_model(source, target, sentence)


def refuse_other_weights(source: Loaded, target: Loaded) -> None:
    """Likewise, for one of the source's sizes. A failure here shows again in the run, where it is a result."""
    with contextlib.suppress(Failed, Died):
        if target.side.can("prepare") and not unrounding.shares_a_weight(source.side, target.side):
            raise _another_model(source, target, "has none of that one's weights")


def _another_model(source: Loaded, target: Loaded, sentence: str) -> UsageError:
    step = "Name the model that it was converted from as the source."
    return UsageError(f"{target.word} is another model than {source.word}. It {sentence}. {step}")


def notes(source: Loaded, target: Loaded) -> list[str]:
    return [f"{target.word} {sentence}." for _, sentence in _differences(source, target)]


def _differences(source: Loaded, target: Loaded) -> Iterator[tuple[str, str]]:
    right = source.side.description.settings
    for word, (name, value) in target.side.description.settings.items():
        if word in right and not math.isclose(value or 0, right[word][1] or 0, rel_tol=1e-6):
            yield word, f"has {_stated(name, value)}, and the source has {_stated(*right[word])}"


def _stated(name: str, value: float | None) -> str:
    return f"no {name}" if value is None else f"{name} = {value:.7g}"
