"""A checkpoint's batches on their way through the backends, and the section of the report that they leave."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._execution.workload import Announce, Lockstep, Notes
from tensorparity._oracles.oracle import RunnableCase
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._workloads.checkpoint import memory, tokenizers
from tensorparity._workloads.checkpoint.batch import Batch
from tensorparity._workloads.checkpoint.batch_run import BatchRun, Searches
from tensorparity._workloads.checkpoint.readers.checkpoint import Checkpoint
from tensorparity._workloads.checkpoint.rows import Rows
from tensorparity._workloads.checkpoint.tally import Note, Tally, json_numbers, samples_of
from tensorparity_core.dtypes import WIDE, numpy_dtype
from tensorparity_reports.results import run_folder
from tensorparity_reports.results.model import CheckpointRun, Report, Sample, TokenizerOutcome
from tensorparity_specs import Spec
from tensorparity_specs.internal.noise import SAMPLES

_FIRST_SAMPLES = 2  # of the noise, which are enough for an answer that passes by far


class CheckpointWorkload(Lockstep):
    """It needs lockstep, because a reference takes 100 kB to 200 kB for each token."""

    def __init__(
        self,
        batches: Sequence[Batch],
        warnings: Sequence[str],
        described: CheckpointRun,
        model: Checkpoint,
        rows: Rows,
        tokenize: Spec,
        budget: float,
        announce: Announce,
    ) -> None:
        """`budget` is the memory that the run may use, in bytes."""
        super().__init__(cases=batches, warnings=warnings, writes_logits=True)
        self._batches = {batch.id: batch for batch in batches}
        self._dtypes = list(dict.fromkeys(batch.dtype for batch in batches))
        self._described = described
        self._model = model
        self._rows = rows
        self._tokenize = tokenize
        self._budget = budget
        self._announce = announce
        self._tokenizers: dict[str, TokenizerOutcome] = {}
        self._kept: dict[str, Batch] | None = None  # for later backends, where the references are small

    def capacity(self, jobs: int, backends: int) -> tuple[int, int]:
        widest = max(numpy_dtype(dtype).itemsize for dtype in ("float32", *self._dtypes))  # bfloat16 travels as float32
        weight_bytes = widest * sum(array.size for array in self._model.weights.values())
        tokens = sum(batch.values["input_ids"].size for batch in self._batches.values())
        kept = memory.kept(tokens * self._described.hidden * (self._described.layers + 2), weight_bytes)
        copies = weight_bytes * (len(self._dtypes) - 1) if kept else 0  # a kept batch holds the weights in its dtype
        together, ahead = memory.share(self._budget - kept - copies, weight_bytes, jobs)
        if together < backends:
            self._announce(f"{self._budget / 1e9:.1f} GB of memory hold {together} of these backends at a time.")
        if kept:
            self._kept = {}
            together = min(together, jobs)
            if min(jobs, len(self._batches)) <= ahead + 1:  # no more are under way at once than there is room for
                ahead = len(self._batches)  # so that they are done before a backend gets the weights
        return together, ahead

    def preparer(self, dtype: str, devices: Collection[str]) -> Callable[[RunnableCase], RunnableCase]:
        earlier = (batch.weights for batch in (self._kept or {}).values() if batch.dtype == dtype)
        weights = next(earlier, None) or self._model.in_dtype(dtype)
        # In half precision the noise also decides whether a pass means anything, so it is always measured in full.
        samples = _FIRST_SAMPLES if dtype in WIDE and len(self._batches) > len(self._dtypes) else SAMPLES

        def prepare(case: RunnableCase) -> RunnableCase:
            batch = dataclasses.replace(self._batches[case.id], weights=weights, first_samples=samples)
            if self._kept is None:
                return batch.prepare(devices)
            batch = self._kept.setdefault(case.id, batch).prepare(devices)
            memory.give_back()
            return batch

        return prepare

    def case_run(self, backend: str) -> Callable[..., SpecCaseRun]:
        return partial(BatchRun, searches=Searches())

    def finish(self, backend: str, process: RunningSubject) -> None:
        """The backend's own tokenizer comes last, so that one which crashes costs nothing else."""
        if self._rows.texts and process.hello.dtypes.get(self._tokenize.name) and backend not in self._tokenizers:
            self._tokenizers[backend] = tokenizers.compare(backend, process, self._tokenize, self._rows)

    def add_section(self, report: Report, notes: Notes, folder: Path) -> Report:
        tallies: dict[tuple[str, str, str], Tally] = defaultdict(lambda: Tally(self._rows, self._model))
        samples: list[Sample] = []
        for batch in self._batches.values():
            for backend in report.backends:
                if content := notes.get((*backend.key, batch.id)):
                    note = Note.loads(content)
                    tallies[*backend.key, batch.dtype].add(batch, note)
                    if not samples or samples[-1].row < batch.first_row:
                        samples += samples_of(self._rows, batch, note, len(samples))

        order = [(*backend.key, dtype) for dtype in self._dtypes for backend in report.backends]
        tallies = {key: tallies[key] for key in order if key in tallies}
        backends = {backend.key: backend for backend in report.backends}
        first = dict(reversed(list(backends)))  # by name, the first device and mode that it has
        logits = {
            name: [
                json_numbers(tally.logits[row]) if row in tally.logits else None for row in range(self._described.rows)
            ]
            for (name, place, dtype), tally in tallies.items()
            if (dtype, place) == (self._dtypes[0], first[name]) and tally.logits
        }
        run_folder.write_logits(folder, logits)
        names = [] if report.interrupted else dict.fromkeys(backend.name for backend in report.backends)
        described = replace(
            self._described,
            samples=samples,
            outcomes=[tally.outcome(backends[key[:2]], key[2], samples) for key, tally in tallies.items()],
            tokenizers=[self._tokenizers[name] for name in names if name in self._tokenizers],
        )
        return replace(report, checkpoint=described)
