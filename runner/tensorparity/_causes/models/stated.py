"""The mistakes that a target's stated settings suggest, above all those that differ from the source's."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorparity._causes.models import changes
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process.model import Node, Offer, Spot
from tensorparity_core import catalogue
from tensorparity_core.suspects import Hypothesis, Suspect, number_text

_CAUSES = {"epsilon": "epsilon", "rotary base": "rope-base"}
_IF_LOST = {"rotary scaling": "rope-scaling-lost", "window": "window-ignored"}


class OtherSetting(NamedTuple):
    word: str
    own: tuple[str, float | None]  # the target's name for the setting, and its value
    right: tuple[str, float | None]

    @property
    def sentence(self) -> str:
        """It goes on from the target's name."""
        return f"has {_stated(*self.own)}, and the source has {_stated(*self.right)}"


def differences(source: Side, target: Side) -> Iterator[OtherSetting]:
    right = source.description.settings
    for word, own in target.description.settings.items():
        if word in right and not math.isclose(own[1] or 0, right[word][1] or 0, rel_tol=1e-6):
            yield OtherSetting(word, own, right[word])


def hypotheses(source: Side, target: Side) -> Iterator[Hypothesis]:
    """Each difference alone, and then all of them."""
    suspects = list(map(_suspect, differences(source, target))) if source.can("configured") else []
    yield from ((suspect,) for suspect in suspects)
    yield from [tuple(suspects)] if suspects[1:] else ()


def permuted_heads(both: ModelPair, suspects: Sequence[Node]) -> Iterator[Hypothesis]:
    """A converter's commonest mistake, in each projection beside the suspects. The file states the size of a head."""
    size = both.target.side.description.settings.get("head size", ("", 0))[1]
    blocks = {node.layer.rpartition(".")[0] if node.weights else node.layer for node in suspects}
    for offer in both.source.offers if size and blocks else ():
        if offer.name == "permuted-weight" and offer.words.get("size") == f"{size:g}":
            for spots in changes.patterns(offer):
                if any(spot.layer.rpartition(".")[0] in blocks for spot in spots):
                    yield (changes.suspect(offer, spots),)


def _suspect(difference: OtherSetting) -> Suspect:
    word, (name, value), right = difference
    step = f"Remove {name}" if right[1] is None else f"Set {name} to {number_text(right[1])}"
    entry = catalogue.entry("setting-differs", sentence=difference.sentence, step=step)
    cause = (_CAUSES | (_IF_LOST if value is None else {})).get(word, entry.name)
    spots = [Spot("", "", value)]
    return changes.suspect(Offer("config", word, cause, spots, summary=entry.clause, fix=entry.fix), spots)


def _stated(name: str, value: float | None) -> str:
    return f"no {name}" if value is None else f"{name} = {number_text(value)}"
