"""One batch of rows in one dtype, with all that the reference says about it."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tensorparity._oracles.expectations import Rounding
from tensorparity._oracles.spec import SpecOracle
from tensorparity._workloads.checkpoint.readers.checkpoint import WORD_EMBEDDINGS, Checkpoint
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import round_to
from tensorparity_core.expected import Expectation, Expected, widen
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs, Resident
from tensorparity_specs.internal.noise import SAMPLES
from tensorparity_specs.internal.suite import Given


@dataclass(frozen=True, kw_only=True)
class Batch(Given):
    """Its `values` hold the weights' digest in their place, which is how a run folder stores them."""

    first_row: int
    checkpoint: Checkpoint
    weights: Resident  # as they were saved, and in the batch's dtype once it is prepared
    first_samples: int = SAMPLES  # of the noise that an answer is first held against
    _expectations: dict[Rounding, Expectation] = field(default_factory=dict, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def expectation(self, device: str, samples: int) -> Expectation:
        """Computes the reference once for all backends. That is most of a run's time."""
        rounding = Rounding.on(device, self.dtype, samples)
        with self._lock:
            if rounding not in self._expectations:
                oracle = SpecOracle(self.spec, self.checkpoint.outputs, device, samples)
                self._expectations[rounding] = oracle.expect(self._narrowed(self.weights), self.dtype, gradient=False)
            return self._expectations[rounding]

    def prepare(self, devices: Collection[str]) -> Self:
        for device in devices:
            self.expectation(device, self.first_samples)
        _ = self.logits
        return self

    @cached_property
    def logits(self) -> Array | None:
        """Exact, from the weights as they were saved: what a change of dtype is measured against."""
        saved = self.checkpoint.weights
        exact = {name: e.value for name, e in next(iter(self._expectations.values())).outputs.items()}
        rounded = any(a.dtype.name != self.dtype and a.itemsize >= self.weights[n].itemsize for n, a in saved.items())
        if rounded and self.checkpoint.head != "none":
            exact = SpecOracle(self.spec).values(self._narrowed(saved), {})
        return logits_of(exact, self.checkpoint, "float64")

    @property
    def call(self) -> Arguments:
        return {**self.values, "weights": self.weights}

    def _narrowed(self, weights: Mapping[str, Array]) -> Arguments:
        """The call with only the words that it uses, which spares the reference widening the whole vocabulary."""
        ids = self.values["input_ids"]
        used, places = np.unique(ids, return_inverse=True)
        narrow = Resident({**weights, WORD_EMBEDDINGS: weights[WORD_EMBEDDINGS][used]})
        return {**self.values, "input_ids": places.reshape(ids.shape), "weights": narrow}

    def row(self, index: int) -> Arguments:
        """The call of one row alone."""
        part = slice(index, index + 1)
        return {name: value[part] if isinstance(value, np.ndarray) else value for name, value in self.call.items()}


def cut(expected: Expected, index: Any) -> Expected:
    arrays = {name: getattr(expected, name) for name in ("value", "noise", "padding")}
    parts: dict[str, Any] = {name: array[index] for name, array in arrays.items() if array is not None}
    return replace(expected, **parts)


def logits_of(outputs: Outputs, checkpoint: Checkpoint, dtype: str) -> Array | None:
    """A token head is applied here, in float64, with its weights rounded to the dtype."""
    if checkpoint.token_head and "sequence" in outputs:
        weight, bias = (round_to(dtype, array) for array in checkpoint.token_head)
        with np.errstate(all="ignore"):
            logits: Array = widen(outputs["sequence"]) @ weight.T + bias
        return logits
    return widen(outputs["logits"]) if checkpoint.head == "sequence" and "logits" in outputs else None
