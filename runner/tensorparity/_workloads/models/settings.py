"""Holds the settings that a target states against the source's. They only advise, since the arithmetic decides."""

import contextlib

from tensorparity._causes.models.stated import differences
from tensorparity._locate import unrounding
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed
from tensorparity._workloads.models import needs
from tensorparity_core.errors import UsageError

_OF_ANOTHER_MODEL = ("vocabulary", "width")


def refuse_another_model(source: Loaded, target: Loaded) -> None:
    """Only for a file that was converted from the source."""
    for difference in differences(source.side, target.side):
        if difference.word in _OF_ANOTHER_MODEL and target.side.can("prepare"):
            raise _another_model(source, target, difference.sentence)


def refuse_other_weights(source: Loaded, target: Loaded) -> None:
    """Likewise, for one of the source's sizes. A failure here shows again in the run, where it is a result."""
    with contextlib.suppress(Failed, Died):
        needs.refuse_past_disk(source, target)
        if target.side.can("prepare") and not unrounding.shares_weights(source.side, target.side):
            raise _another_model(source, target, "has few of that one's weights, or none")


def _another_model(source: Loaded, target: Loaded, sentence: str) -> UsageError:
    step = "Name the model that it was converted from as the source."
    return UsageError(f"{target.word} is another model than {source.word}. It {sentence}. {step}")


def notes(source: Loaded, target: Loaded) -> list[str]:
    return [f"{target.word} {difference.sentence}." for difference in differences(source.side, target.side)]
