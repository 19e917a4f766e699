"""Runs cases on one backend in one variant, through whatever its process does."""

import contextlib
import re
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from tensorparity._causes import tf32
from tensorparity._causes.find_cause import find_cause
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.specs.asking import Records
from tensorparity._execution.journal import Disturbed, Event, FailedToStart, Finished, Imported, Said, Started, Warned
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.plan import Lane, hazardous
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._execution.workload import CaseRun
from tensorparity._judge import verdict
from tensorparity._judge.outcome import Outcome
from tensorparity._judge.verdict import Fault
from tensorparity._oracles import drawing
from tensorparity._oracles.oracle import RunnableCase, oracle_name
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.backend import BackendProcess, StartupError
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.variant import Variant
from tensorparity_core import array_files
from tensorparity_core.argument_files import dump_arguments
from tensorparity_core.errors import suggestion
from tensorparity_reports.results import known_findings
from tensorparity_reports.results.model import Finding, Incident, Result
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import Instance

# A spec is given up after this many deaths without one answer in it, and the backend after twice as many without any.
_MOST_DEATHS = 6
_MOST_TRIED_ALONE = 5
# After these, as after an index outside an embedding, CUDA fails every later call of the process.
_STICKY = re.compile(r"CUDA.?(error|failure)|device-side assert|illegal (memory|address)", re.IGNORECASE)


def fatal_findings(findings: Sequence[Finding]) -> known_findings.Index:
    return known_findings.Index(finding for finding in findings if {"crash", "timeout"}.intersection(finding.statuses))


def is_harmful(instance: RunnableCase, backend: str, fatal: known_findings.Index, variant: Variant) -> bool:
    """A case that is known to harm the process gets one to itself, so that no other case pays for it."""
    return bool(fatal.naming(instance.id) and fatal.about(_blank(instance, backend, variant)))


def _blank(instance: RunnableCase, backend: str, variant: Variant) -> Result:
    """A result that says only which case ran where, by which findings are looked up."""
    return Outcome(verdict.not_run("")).result(instance, 0, backend, variant)


class Session:
    def __init__(
        self,
        lane: Lane,
        variant: Variant,
        seed: int,
        timeout: float,
        specs: Mapping[str, Spec],
        emit: Callable[[Event], None],
        store: array_files.ArrayStore | None = None,
        case_run: Callable[..., CaseRun] = SpecCaseRun,
        start: Callable[[Variant], RunningSubject] | None = None,
        search_time: float = Options().search_time,
    ) -> None:
        """`start` replaces the start of a process from the lane's launch."""
        self._lane = lane
        self.name = lane.launch.name
        self._findings = known_findings.Index(lane.findings)
        self._fatal = fatal_findings(lane.findings)
        self.variant = variant
        self._device = variant.device
        self._seed = seed
        self._start = start or partial(BackendProcess, lane.launch, specs=specs, timeout=timeout)
        self._emit = emit
        self._store = store
        self._case_run = case_run
        self._process: RunningSubject | None = None
        self._control = tf32.Control(lambda: self._launch(variant.with_full_precision()))
        self._seconds = 0.0  # in calls since the last result
        self.latest_seconds = 0.0  # in the calls of the last result
        self._paths: set[str | None] = set()
        self._exposed = False  # the process has had hazardous input
        self._deaths: Counter[str] = Counter()
        self._failed_searches: Counter[str] = Counter()  # by spec: experiments that killed the process
        self._answered: set[str] = set()
        self._records = Records()
        self._budget = Budget(search_time, lambda message: emit(Said(f"{self.name}: {message}")))
        self._tried_alone: Counter[str] = Counter()
        self._stateful: set[str] = set()  # the specs in which an answer has depended on an earlier call
        self._imported: set[str] = set()
        self._warned: set[str] = set()
        self._failed = False
        self.devices: list[str] = []  # those that the backend has

    def start(self) -> RunningSubject | None:
        """The live process, or None once the backend has failed to start."""
        if self._process is None and not self._failed:
            try:
                self._process = self._launch(self.variant)
                self.devices = self._process.hello.devices
            except StartupError as error:
                self._failed = True
                self._emit(FailedToStart(self.name, self.variant.place, str(error), error.log, error.unavailable))
        return self._process

    def _launch(self, variant: Variant) -> RunningSubject:
        process = self._start(variant)
        self._emit(Started(self.name, self.variant.place, process.hello, process.startup_seconds))
        return process

    def close(self) -> None:
        self._control.close()
        process, self._process, self._exposed = self._process, None, False
        if process:
            process.close()

    def abandon(self) -> None:
        """From another thread: cuts the running call off, and starts no further process."""
        self._failed = True
        self.close()

    def takes(self, instance: RunnableCase) -> bool:
        """Whether running the case would call the backend."""
        if instance.id in self._lane.done.get(self._device, ()):
            return False
        process = self.start()
        return bool(process and self._device in self.devices and not self._on(instance, process).refusal())

    def read_ahead(self, instances: Sequence[Instance]) -> None:
        """Draws these cases and fetches their expectations, where those will be kept in memory.

        Done together, that takes half as long as between calls, which clear the processor's caches.
        """
        process, done = self._process, self._lane.done.get(self._device, ())
        if process is None or self._device not in self.devices:
            return
        listed = [i for i in instances if drawing.is_listed(i) and not hazardous(i.case.kind) and i.id not in done]
        with contextlib.suppress(Exception):  # the case meets it again, and reports it
            for instance, arguments in [(i, drawing.draw(i, self._seed)) for i in listed if not process.lacks(i)]:
                oracle = SpecOracle(instance.spec, device=self._device)
                oracle.expect(arguments, instance.dtype, instance.differentiates)

    def run(self, instance: RunnableCase) -> Outcome | None:
        """Records the case's result, unless the backend cannot start or lacks the device."""
        if instance.id in self._lane.done.get(self._device, ()):
            return None
        if reason := self._given_up(oracle_name(instance)):
            self._record(instance, Outcome(verdict.not_run(f"given up: {reason}")))
            return None
        named = self._findings.naming(instance.id)
        harmful = bool(named) and is_harmful(instance, self.name, self._fatal, self.variant)
        if (harmful and self._process and self._process.calls) or (self._exposed and not hazardous(instance.case.kind)):
            self.close()
        about = named and self._findings.about(_blank(instance, self.name, self.variant))
        self._records.thorough = any(finding.reproduced_by for finding in about)
        if found := self._attempt(instance):
            found = self._with_cause(instance, found)
            self._record(instance, found)
        if harmful or (found and self.variant.on_gpu and _STICKY.search(found.verdict.message)):
            self.close()
        return found

    def _given_up(self, spec: str) -> str | None:
        if self._deaths.total() >= 2 * _MOST_DEATHS and not self._answered:
            return f"the process died in all {self._deaths.total()} cases that were tried"
        if self._deaths[spec] >= _MOST_DEATHS and spec not in self._answered:
            return f"the process died in all {_MOST_DEATHS} cases of this spec that were tried"
        return None

    def _attempt(self, instance: RunnableCase, again: bool = False, diagnose: bool = True) -> Outcome | None:
        process = self.start()
        if process is None or self._device not in self.devices:
            return None
        if refusal := self._on(instance, process).refusal():
            return Outcome(refusal)
        alone, lethal = not process.calls, len(self._records.lethal)
        self._exposed |= hazardous(instance.case.kind)
        try:
            found = self._outcome(instance, process, diagnose)
        except Died as death:
            return self._after_death(instance, death, blamed=alone and (again or not death.connection))
        except OSError:
            raise
        except Exception as error:  # a third party's spec must not take the other specs with it
            message = f"the spec or the judge failed with {type(error).__name__}: {error}"
            return Outcome(verdict.not_run(message, traceback.format_exc()[-4000:]))
        if not process.alive:  # it died while the cause of a mismatch was sought
            self.close()
            if len(self._records.lethal) > lethal:
                return self._attempt(instance) or found  # this time without that probe
        if found.status != "unsupported":
            self._answered.add(oracle_name(instance))
        if not self.variant.at_full_precision and "disable_tf32" in process.hello.functions:
            found = self._control.blamed(found, instance.dtype, partial(self._outcome, instance, diagnose=False))
        return self._checked_alone(instance, found, alone) if diagnose else found

    def _on(self, instance: RunnableCase, process: RunningSubject) -> CaseRun:
        records = self._records if process is self._process else Records()
        return self._case_run(instance, self._seed, process, records, self._device)

    def _outcome(self, instance: RunnableCase, process: RunningSubject, diagnose: bool = True) -> Outcome:
        before = process.seconds
        try:
            return self._on(instance, process).outcome(diagnose=diagnose)
        finally:
            self._seconds += process.seconds - before
            self._note_imports(process)

    def _note_imports(self, process: RunningSubject) -> None:
        """A resumed run must know every file that a kept result rests on."""
        new = process.files.keys() - process.hello.files.keys() - self._imported
        if new and self._store:
            self._imported |= new
            self._emit(Imported(self.name, {path: process.files[path] for path in new}))

    def _after_death(self, instance: RunnableCase, death: Died, blamed: bool) -> Outcome | None:
        """An earlier case may have done the damage, so this one is blamed only if it kills a fresh process."""
        self.close()
        if blamed:
            self._deaths[oracle_name(instance)] += 1
            return Outcome(verdict.died(death, str(death)), instance.arguments(self._seed))
        retried = self._attempt(instance, again=True)
        if retried is None or retried.status not in ("crash", "timeout"):
            incident = Incident(case=instance.id, status=death.status, message=str(death), log=death.log)
            self._emit(Disturbed(self.name, self.variant.place, incident))
        return retried

    def _checked_alone(self, instance: RunnableCase, found: Outcome, alone: bool) -> Outcome:
        """Says so when a new failure comes from state that an earlier call left. It stays a failure, with no cause.

        That costs a start-up, so it stops at a spec's first failure that also happens alone.
        """
        failure, spec = found.verdict, oracle_name(instance)
        if failure.symptom != "values" or found.is_below_the_noise or self._is_known(instance, found):
            return found
        if alone:
            self._tried_alone[spec] = _MOST_TRIED_ALONE
            return found
        if self._tried_alone[spec] < _MOST_TRIED_ALONE and self._passes_alone(instance):
            self._stateful.add(spec)
            why = "chance or an earlier call is to blame" if failure.varies else "an earlier call left state behind"
            fault = Fault("unrepeatable", f"passes in a fresh process, so {why}: {failure.message}")
            found = replace(found, verdict=found.verdict.given([fault]))
        if spec in self._stateful:  # such state can imitate a mistake, as an epsilon kept from the first call does
            found = replace(found, diagnosis=replace(found.diagnosis, cause=None, suspects=[], clues=[]))
        return found

    def _is_known(self, instance: RunnableCase, found: Outcome) -> bool:
        result = found.result(instance, self._seed, self.name, self.variant)
        inputs = None if found.arguments is None else drawing.digest(found.arguments)
        return self._findings.covering(msgspec.structs.replace(result, inputs=inputs)) is not None

    def _with_cause(self, instance: RunnableCase, found: Outcome) -> Outcome:
        """The search is worth its time only for a failure that is new."""
        spec, lethal = oracle_name(instance), len(self._records.lethal)
        if found.status != "mismatch" or spec in self._stateful or self._is_known(instance, found):
            return found
        if self._failed_searches[spec] >= _MOST_DEATHS or (process := self.start()) is None:
            return found
        before = process.seconds
        try:
            if experiments := self._on(instance, process).experiments(found, self._budget):
                return replace(found, diagnosis=find_cause(experiments, found.diagnosis, self._budget))
            return found
        except Died:  # on other inputs than this case's, so the failure stands
            self.close()
            self._failed_searches[spec] += 1
            return self._with_cause(instance, found) if len(self._records.lethal) > lethal else found
        finally:
            self._seconds += process.seconds - before

    def _passes_alone(self, instance: RunnableCase) -> bool:
        self.close()
        fresh = self._attempt(instance, diagnose=False)
        passed = fresh is not None and fresh.status == "pass"
        self._tried_alone[oracle_name(instance)] += 1 if passed else _MOST_TRIED_ALONE
        return passed

    def _record(self, instance: RunnableCase, found: Outcome) -> None:
        result = found.result(instance, self._seed, self.name, self.variant)
        files = {}
        if found.arguments is not None:
            files["inputs"] = drawing.digest(found.arguments)
            if self._store and result.failed:
                self._store.put(dump_arguments(found.arguments))
        if self._store and found.expectation and found.outputs:
            known = found.expectation.outputs
            files["expected"] = self._store.put(found.expectation.dumps())
            files["outputs"] = self._store.put(
                array_files.dumps({n: a for n, a in found.outputs.items() if n in known})
            )
            unknown = set() if result.failed else found.outputs.keys() - known.keys()
            for name in sorted(unknown - self._warned):
                self._warned.add(name)
                what = f"{self.name}: {result.spec} returns {name!r}, which the spec lacks, so it is not judged."
                self._emit(Warned(f"{what} {suggestion(name, known)}"))
        kernels = () if result.kernels in self._paths else found.evidence.kernels
        self._emit(Finished(msgspec.structs.replace(result, seconds=self._seconds, **files), kernels, found.note))
        self._paths.add(result.kernels)
        self.latest_seconds, self._seconds = self._seconds, 0.0
