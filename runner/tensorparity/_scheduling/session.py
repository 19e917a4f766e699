"""Runs cases on one backend and device, through whatever its process does."""

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import msgspec

from tensorparity._judging.examination import Examination, Verdict
from tensorparity._process.answer import Died
from tensorparity._process.backend import BackendProcess, StartupError
from tensorparity._scheduling.journal import Disturbed, FailedToStart, Finished, Journal, Started, Warned
from tensorparity._scheduling.plan import Lane, Plan, hazardous
from tensorparity_reports import _arrays, _findings
from tensorparity_reports._arguments import dump_arguments
from tensorparity_reports._errors import suggestion
from tensorparity_reports._model import Incident
from tensorparity_specs import Spec
from tensorparity_specs._suite import Instance

_MOST_DEATHS = 8  # in a spec with no answer at all, before the rest of that spec is given up


class Session:
    def __init__(self, plan: Plan, lane: Lane, device: str, specs: Mapping[str, Spec]) -> None:
        self._plan = plan
        self._lane = lane
        self._name = lane.launch.name
        self._device = device
        self._specs = specs
        self._journal = Journal(Path(plan.folder))
        self._store = _arrays.ArrayStore(Path(plan.folder))
        self._process: BackendProcess | None = None
        self._exposed = False  # the process has had hazardous input
        self._deaths: Counter[str] = Counter()
        self._answered: set[str] = set()
        self._warned: set[str] = set()
        self._failed = False
        self.devices: list[str] = []  # those that the backend has

    def start(self) -> BackendProcess | None:
        """The live process, or None once the backend has failed to start."""
        if self._process is None and not self._failed:
            began = time.monotonic()
            try:
                self._process = BackendProcess(self._lane.launch, self._device, self._specs, self._plan.timeout)
            except StartupError as error:
                self._failed = True
                self._journal.append(FailedToStart(self._name, self._device, str(error), error.log))
            else:
                self.devices = self._process.hello.devices
                self._journal.append(Started(self._name, self._device, self._process.hello, time.monotonic() - began))
        return self._process

    def stop(self) -> None:
        if self._process:
            self._process.close()
        self._process, self._exposed = None, False

    def run(self, instance: Instance) -> None:
        """Records the case's result, unless the backend cannot start or lacks the device."""
        if self._deaths[instance.spec.name] >= _MOST_DEATHS and instance.spec.name not in self._answered:
            message = f"given up: the process died in all {_MOST_DEATHS} cases of this spec that were tried"
            self._record(instance, Verdict("not_run", {"message": message}))
            return
        # A case that is known to harm the process gets one to itself, so that no other case pays for it.
        blank = Verdict("crash").result(instance, self._plan.seed, self._name, self._device)
        harmful = any({"crash", "timeout"} & {*f.statuses} and _findings.selects(f, blank) for f in self._lane.findings)
        if (harmful and self._process and self._process.calls) or (self._exposed and not hazardous(instance.case.kind)):
            self.stop()
        if verdict := self._attempt(instance):
            self._record(instance, verdict)
        if harmful:
            self.stop()

    def _attempt(self, instance: Instance) -> Verdict | None:
        process = self.start()
        if process is None or self._device not in self.devices:
            return None
        if reason := process.lacks(instance):
            return Verdict("unsupported", {"message": reason})
        alone = not process.calls
        self._exposed |= hazardous(instance.case.kind)
        native_op = (process.hello.native_ops or {}).get(instance.spec.name, "")
        try:
            verdict = Examination(instance, self._plan.seed, process, native_op).verdict()
        except Died as death:
            self.stop()
            if alone:
                self._deaths[instance.spec.name] += 1
                details = {"message": str(death), "log": death.log}
                return Verdict(death.status, details, instance.arguments(self._plan.seed))
            # An earlier case may have done the damage, so this one is blamed only if it happens again.
            retried = self._attempt(instance)
            if retried is None or retried.status not in ("crash", "timeout"):
                incident = Incident(case=instance.id, status=death.status, message=str(death), log=death.log)
                self._journal.append(Disturbed(self._name, self._device, incident))
            return retried
        if not process.alive:  # it died while the cause of a mismatch was sought
            self.stop()
        if verdict.status != "unsupported":
            self._answered.add(instance.spec.name)
        return verdict

    def _record(self, instance: Instance, verdict: Verdict) -> None:
        result = verdict.result(instance, self._plan.seed, self._name, self._device)
        files = {}
        if verdict.arguments is not None:
            keep = self._store.put if result.failed else _arrays.digest
            files["inputs"] = keep(dump_arguments(verdict.arguments))
        if verdict.expectation and verdict.outputs:
            known = verdict.expectation.outputs
            files["expected"] = self._store.put(verdict.expectation.dumps())
            files["outputs"] = self._store.put(_arrays.dumps({n: a for n, a in verdict.outputs.items() if n in known}))
            for name in sorted(verdict.outputs.keys() - known.keys() - self._warned) if not result.failed else ():
                self._warned.add(name)
                what = f"{self._name}: {result.spec} returns {name!r}, which the spec lacks, so it is not judged."
                self._journal.append(Warned(f"{what} {suggestion(name, known)}"))
        self._journal.append(Finished(msgspec.structs.replace(result, **files)))
