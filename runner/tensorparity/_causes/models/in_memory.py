"""The causes that show when the target gets the same values in other memory."""

from dataclasses import replace

import numpy as np

from tensorparity._judge.comparison import distance
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity._subjects.process.remote.models.layouts import BROADCAST, POISONED, Layout
from tensorparity_core import catalogue
from tensorparity_core.catalogue import Entry
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.text import listed


def cause(both: ModelPair, measured: Measurement) -> Entry | None:
    """Raises Died."""
    layout = both.target.side.layout
    if layout and layout.kind != POISONED and _is_right(both, measured, None):
        names = [name for name in both.target.inputs if not _is_right(both, measured, layout._replace(only=name))]
        how = "has a stride of 0, as the gradient of a sum does" if layout.kind == BROADCAST else f"is {layout.kind}"
        return catalogue.entry("assumed-stride", inputs=listed(names) or "an input", how=how)
    poisoned = _answer(both, Layout(POISONED))
    holes = {
        n: np.isnan(own) & ~np.isnan(both.values[n]) for n, own in poisoned.items() if own.shape == both.values[n].shape
    }
    names = [name for name, where in holes.items() if where.any()]
    if names and any(
        not np.isnan(own[name][holes[name]]).all() for own in _usual(both) for name in names if name in own
    ):
        where = holes[names[0]]
        first = list(map(int, np.argwhere(where)[0]))
        return catalogue.entry(
            "never-written", output=names[0], share=f"{where.sum():,} of {where.size:,}", first=str(first)
        )
    return None


def _usual(both: ModelPair) -> list[Arrays]:
    """A NaN that the model computes is there whatever its new memory holds."""
    layout = both.target.side.layout
    return [_answer(both, None) if layout and layout.kind == POISONED else both.outputs]


def _answer(both: ModelPair, layout: Layout | None) -> Arrays:
    try:
        return both.renamed(replace(both.target.side, layout=layout).call(both.target.inputs).outputs)
    except Failed:
        return {}


def _is_right(both: ModelPair, measured: Measurement, layout: Layout | None) -> bool:
    answer = _answer(both, layout)
    return answer.keys() == both.values.keys() and distance(measured.expectation, answer) <= THRESHOLD
