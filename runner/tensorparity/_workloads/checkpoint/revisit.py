"""Brings a stored batch back to life, for `explain`. A run folder holds no checkpoint, only its digest."""

from dataclasses import replace

import numpy as np

from tensorparity._oracles.spec import SpecOracle
from tensorparity._workloads.checkpoint.readers import checkpoint
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.model import CheckpointRun, Result
from tensorparity_specs.internal.suite import Given


def is_batch(case: Given) -> bool:
    return isinstance(case.values.get("weights"), str)


def revisit(case: Given, result: Result, run: CheckpointRun, download: bool) -> tuple[Given, SpecOracle]:
    """The case with its weights, cut to the row that failed, and an oracle for the outputs that the model has."""
    model = checkpoint.load(run.source, run.heads, case.spec, download, print, print)
    if model.digest() != case.values["weights"]:
        raise UsageError(f"{model.source} has changed since this run. Repeat the run.")
    values = {**case.values, "weights": model.in_dtype(result.dtype)}
    if result.location:  # rows do not depend on each other, so one is enough
        first_row = int(case.case.name.split("-")[1])
        row = result.location.index["row"] - first_row
        values |= {name: value[row : row + 1] for name, value in values.items() if isinstance(value, np.ndarray)}
    return replace(case, values=values), SpecOracle(case.spec, run.outputs, result.device)
