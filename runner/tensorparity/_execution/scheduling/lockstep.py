"""Takes the backends through the batches together, so that each reference is computed once and then dropped.

Threads do here what xdist's workers do for the suite: workers could share a reference only through the disk, and a
checkpoint's are 100 kB to 200 kB a token. Backends that do not fit in memory together take turns, in waves.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec

from tensorparity._backends.environments import machine
from tensorparity._execution.journal import Event, Journal, Warned
from tensorparity._execution.planning.plan import Lane, Plan
from tensorparity._execution.scheduling.session import Session
from tensorparity._execution.workload import Engine
from tensorparity._workloads.checkpoint import memory, tokenizers
from tensorparity._workloads.checkpoint.batch import Batch
from tensorparity._workloads.checkpoint.examination import BatchExamination, BatchVerdict
from tensorparity._workloads.checkpoint.rows import Rows
from tensorparity._workloads.checkpoint.tally import Tally, samples_of, strict
from tensorparity._workloads.readers.checkpoint import Checkpoint
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.dtypes import numpy_dtype
from tensorparity_reports.results import run_folder
from tensorparity_reports.results.model import CheckpointRun, Report, Sample, TokenizerOutcome
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import Given


@dataclass(frozen=True)
class _Member:
    lane: Lane
    device: str
    session: Session


class Lockstep(Engine):
    writes_logits = True

    def __init__(
        self,
        described: CheckpointRun,
        checkpoint: Checkpoint,
        rows: Rows,
        cases: Mapping[str, Sequence[Given]],  # by dtype, one for each of the rows' batches
        budget: float,
        announce: Callable[[str], None],
        warnings: Sequence[str],
    ) -> None:
        super().__init__(warnings)
        self._described = described
        self._checkpoint = checkpoint
        self._rows = rows
        self._cases = cases
        self._budget = budget
        self._announce = announce
        self._tallies: defaultdict[tuple[str, str, str], Tally] = defaultdict(lambda: Tally(rows))
        self._samples: list[Sample] = []
        self._tokenizers: dict[str, TokenizerOutcome] = {}
        self._stopped = threading.Event()

    def execute(self, plan: Plan, specs: Mapping[str, Spec], jobs: int | None) -> int:
        jobs = jobs or machine.cores()
        widest = max(numpy_dtype(dtype).itemsize for dtype in ("float32", *self._cases))  # bfloat16 travels as float32
        together, ahead = memory.share(
            self._budget, widest * sum(a.size for a in self._checkpoint.weights.values()), jobs
        )
        if together < len(plan.lanes):
            self._announce(f"{self._budget / 1e9:.1f} GB of memory hold {together} of these backends at a time.")
        journal, store = Journal(Path(plan.folder)), ArrayStore(Path(plan.folder))

        def emit(event: Event) -> None:
            if not self._stopped.is_set():  # a call that was cut off did not crash
                journal.append(event)

        def member(lane: Lane, device: str) -> _Member:
            return _Member(
                lane, device, Session(lane, device, plan.seed, plan.timeout, specs, emit, store, BatchExamination)
            )

        waiting = deque(member(lane, "cpu" if plan.device == "auto" else plan.device) for lane in plan.lanes)
        wave: list[_Member] = []
        pool = ThreadPoolExecutor(jobs)
        try:
            while waiting:
                while waiting and len(wave) < together:
                    wave += (joining := [waiting.popleft() for _ in range(min(len(waiting), together - len(wave)))])
                    for joined, process in zip(joining, pool.map(lambda m: m.session.start(), joining), strict=True):
                        if (
                            process
                            and (plan.device, joined.device) == ("auto", "cpu")
                            and "cuda" in process.hello.devices
                        ):
                            waiting.appendleft(member(joined.lane, "cuda"))
                for dtype in self._cases:
                    self._run(wave, dtype, pool, ahead)
                list(pool.map(lambda m: self._tokenize(m, specs["bert_tokenize"]), wave))
                while wave:
                    wave.pop().session.close()
        except MemoryError:
            emit(Warned("The reference ran out of memory. Use a smaller --memory or --max-length."))
        finally:
            self._stopped.set()
            for running in wave:
                running.session.abandon()
            pool.shutdown(cancel_futures=True)
            for running in wave:
                running.session.close()
        return jobs

    def _run(self, wave: Sequence[_Member], dtype: str, pool: ThreadPoolExecutor, ahead: int) -> None:
        cases = self._cases[dtype]
        able = [m for m in wave if (process := m.session.start()) and not process.lacks(cases[0])]
        for unable in (member for member in wave if member not in able):
            for case in cases:
                unable.session.run(case)
        for batch in self._batches(dtype, pool, ahead) if able else ():
            if not self._samples or self._samples[-1].row < batch.first_row:
                self._samples += samples_of(self._rows, batch, len(self._samples))
            for member, answer in [(member, pool.submit(member.session.run, batch)) for member in able]:
                if isinstance(verdict := answer.result(), BatchVerdict):
                    self._tallies[member.lane.launch.name, member.device, dtype].add(batch, verdict)

    def _batches(self, dtype: str, pool: ThreadPoolExecutor, ahead: int) -> Iterator[Batch]:
        weights = self._checkpoint.in_dtype(dtype)
        submitted = (
            pool.submit(Batch.of, case, self._checkpoint, weights, first_row)
            for case, (first_row, _) in zip(self._cases[dtype], self._rows.batches, strict=True)
        )
        pending: deque[Future[Batch]] = deque(islice(submitted, ahead + 1))
        while pending:
            yield pending.popleft().result()
            pending += islice(submitted, 1)

    def _tokenize(self, member: _Member, spec: Spec) -> None:
        """Last, so that a tokenizer that crashes costs nothing else."""
        name, process = member.lane.launch.name, member.session.start() if self._rows.texts else None
        if process and process.hello.dtypes.get(spec.name) and name not in self._tokenizers:
            outcome = tokenizers.compare(name, process, spec, self._rows)
            if not self._stopped.is_set():
                self._tokenizers[name] = outcome

    def completed(self, report: Report, folder: Path) -> Report:
        keys = [(backend.name, backend.device, dtype) for dtype in self._cases for backend in report.backends]
        tallies = {key: self._tallies[key] for key in keys if key in self._tallies}
        first = (next(iter(self._cases)), report.backends[0].device)
        logits = {
            name: [strict(tally.logits[row]) if row in tally.logits else None for row in range(len(self._rows.widths))]
            for (name, device, dtype), tally in tallies.items()
            if (dtype, device) == first and tally.logits
        }
        run_folder.write_logits(folder, logits)
        names = dict.fromkeys(backend.name for backend in report.backends)
        described = msgspec.structs.replace(
            self._described,
            samples=self._samples,
            outcomes=[tally.outcome(*key, self._samples) for key, tally in tallies.items()],
            tokenizers=[self._tokenizers[name] for name in names if name in self._tokenizers],
        )
        return msgspec.structs.replace(super().completed(report, folder), checkpoint=described)
