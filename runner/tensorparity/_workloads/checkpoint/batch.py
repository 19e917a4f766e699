"""One batch of rows in one dtype, with all that the reference says about it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorparity._judging.expectations import Rounding
from tensorparity._judging.oracle import SpecOracle
from tensorparity._workloads.readers.checkpoint import Checkpoint
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import round_to
from tensorparity_core.expected import Expectation, Expected, widen
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs, Resident
from tensorparity_specs.internal.suite import Given


@dataclass(frozen=True, kw_only=True)
class Batch(Given):
    """Its `values` hold the weights' digest in their place, which is how a run folder stores them."""

    first_row: int


@dataclass(frozen=True, kw_only=True)
class PreparedBatch(Batch):
    checkpoint: Checkpoint
    weights: Resident
    expectations: dict[Rounding, Expectation]
    logits: Array | None  # exact, from the weights as they were saved: what a change of dtype is measured against

    @classmethod
    def of(cls, case: Batch, checkpoint: Checkpoint, weights: Resident, devices: Collection[str]) -> "PreparedBatch":
        """Computes the reference, which is most of a run's time."""
        expectations = {}
        for rounding, device in {Rounding.on(device, case.dtype): device for device in devices}.items():
            oracle = SpecOracle(case.spec, checkpoint.outputs, device)
            expectations[rounding] = oracle.expect({**case.values, "weights": weights}, case.dtype, gradient=False)
        exact = {name: expected.value for name, expected in expectations[rounding].outputs.items()}
        rounded = any(
            array.dtype.name != case.dtype and array.itemsize >= weights[name].itemsize
            for name, array in checkpoint.weights.items()
        )
        if rounded and checkpoint.head != "none":
            exact = oracle.values({**case.values, "weights": Resident(checkpoint.weights)}, {})
        return cls(
            case.spec,
            case.case,
            case.dtype,
            values=case.values,
            checkpoint=checkpoint,
            weights=weights,
            first_row=case.first_row,
            expectations=expectations,
            logits=logits_of(exact, checkpoint, "float64"),
        )

    @property
    def call(self) -> Arguments:
        return {**self.values, "weights": self.weights}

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
