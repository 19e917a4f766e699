"""The experiments on a target that is right on a whole sequence, and wrong when it gets that in pieces."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._causes.models.failure import ModelExperiments
from tensorparity._causes.search import naming
from tensorparity._judge.models import figures, precision
from tensorparity._judge.outcome import Diagnosis
from tensorparity._locate import unrounding
from tensorparity._locate.locating import Lead
from tensorparity._oracles.models.call import ModelCall
from tensorparity._oracles.models.padding import hidden
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.process.model import Arrays
from tensorparity_core.array_files import Array
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis

_MOST_SINGLE_PLACES = 8
_ONLY_ROUNDED = 20.0  # decibels; a bug beside the rounding leaves fewer


class PieceExperiments(ModelExperiments):
    """Some causes show in what the target's answer depends on. Those need no mistake in the source."""

    _shown: str | None = None

    def candidates(self) -> Iterator[Hypothesis]:
        if self._state.hypothesis:
            yield self._state.hypothesis
        self._shown = _Dependence(self._lead).cause()
        if self._shown:
            return
        for offer in (offer for offer in self._lead.both.source.offers if offer.topic == "pieces"):
            alone = [[spot] for spot in offer.places] if 1 < len(offer.places) <= _MOST_SINGLE_PLACES else []
            yield from ((changes.suspect(offer, spots),) for spots in (offer.places, *alone))
        yield from super().candidates()

    def advised(self, known: Diagnosis, cut_short: list[str]) -> Diagnosis | None:
        return naming.shown([self._shown], replace(known, clues=[])) if self._shown else None


class _Dependence:
    """Changes some tokens, and looks at the positions that they must not reach, or must."""

    def __init__(self, lead: Lead) -> None:
        self._both, self._expected = lead.both, lead.measured.expectation.outputs
        assert lead.both.target.side.feeding
        self._feeding, self._inputs = lead.both.target.side.feeding, lead.both.target.inputs
        self._positions = np.arange(self._feeding.length)
        padding = hidden(self._inputs)
        self._hidden = (
            padding if padding is not None and padding.shape[1] == self._feeding.length else self._positions < 0
        )

    def cause(self) -> str | None:
        target, feeding, positions = self._both.target, self._feeding, self._positions
        other = replace(target.side, feeding=feeding._replace(after=feeding.after + 1))
        if self._moves(other.call(self._inputs).outputs, positions >= 0):
            return "cache-shared"
        start, stop = feeding.starts[feeding.watched or 0 :][:2]
        if stop - start > 1 and self._reaches(positions == stop - 1, positions < stop - 1):
            return "chunks-see-ahead"
        if start and not self._reaches(positions < start, (positions >= start) & (positions < stop)):
            return "cache-lost"
        if self._hidden.any() and self._reaches(self._hidden, positions >= 0):
            return "left-padding-ignored"
        return "cache-in-fewer-bits" if self._is_rounded() else None

    def _reaches(self, changed: Array, watched: Array) -> bool:
        """Both mark positions, of each row or of all."""
        inputs = dict(self._inputs)
        for name, array in self._inputs.items():
            if array.shape[1:2] == self._positions.shape and not is_structural(name):
                where = np.broadcast_to(changed, array.shape[:2]).reshape(*array.shape[:2], *[1] * (array.ndim - 2))
                inputs[name] = np.where(where, array.max() - array + array.min(), array)
        return self._moves(self._both.target.outputs_for(inputs), watched)

    def _moves(self, outputs: Arrays, watched: Array) -> bool:
        watched = watched & ~self._hidden
        watched = watched if self._feeding.kept is None else watched[..., list(self._feeding.kept)]
        for name, again in self._both.renamed(outputs).items():
            noise, before = self._expected[name].noise, self._both.outputs[name]
            if noise is not None and again.shape == before.shape == noise.shape:
                with np.errstate(invalid="ignore"):
                    moved = (np.abs(again - before) > THRESHOLD * noise).reshape(*again.shape[:2], -1).any(axis=2)
                if (moved & watched).any():
                    return True
        return False

    def _is_rounded(self) -> bool:
        both = self._both
        if any((figures.snr_db(both.values[n], own) or 0) < _ONLY_ROUNDED for n, own in both.outputs.items()):
            return False
        uncached = ModelCall(replace(both.target.side, feeding=both.source.side.feeding), self._inputs)
        cached, whole = (precision.signs(m.trace.nodes if m.trace else [], [], {}) for m in (both.target, uncached))
        return bool(cached - whole) or unrounding.rounds_unlike(both.target, uncached)
