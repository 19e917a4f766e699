"""Runs a stored failure again, and shrinks it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tensorparity._causes.specs import causes
from tensorparity._execution.planning.plan import Catalog, PlannedCase
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._explaining.shrinking import shrink
from tensorparity._judge import verdict
from tensorparity._judge.outcome import Outcome
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.backend import BackendProcess, StartupError
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.variant import Variant
from tensorparity._workloads.checkpoint import revisit as batches
from tensorparity_core.argument_files import load_arguments
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_reports.results.model import OWN_INPUTS, BackendInfo, Report, Result
from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import Given, Instance

_SHRINK_SECONDS = 20


@dataclass(frozen=True)
class Failure:
    instance: Instance
    outcome: Outcome


def find(
    report: Report, case: str, backend: str | None, device: str | None, mode: str | None
) -> tuple[Result, BackendInfo]:
    """The result that the user means. Where they name no backend, device or mode, it is the one that failed."""
    results = [result for result in report.results if result.case == case]
    if not results:
        failed = [result.case for result in report.results if result.failed and case in result.case]
        hint = suggestion(case, failed[:1] or dict.fromkeys(result.case for result in report.results))
        raise UsageError(
            f"The run has no case {case!r}. {hint if hint.endswith('?') else 'report.html lists its cases.'}"
        )
    if backend:
        name = backend
        names = dict.fromkeys(result.backend for result in results)
        if backend not in names and backend.endswith(".py"):  # a configured backend has a name of its own
            stem = Path(backend).stem
            name = next((info.name for info in report.backends if Path(info.port).stem == stem), stem)
        if name not in names:
            raise UsageError(f"The run has no backend {name!r}. {suggestion(name, names)}")
        results = [result for result in results if result.backend == name]
    results = [result for result in results if device in (None, result.device)]
    if not results:
        raise UsageError(f"The case did not run on {device!r}. Leave --device out.")
    results = [result for result in results if mode in (None, result.mode)]
    if not results:
        raise UsageError(f"The case did not run in the mode {mode!r}. Leave --mode out.")
    results = [r for r in results if r.unexpected] or [r for r in results if r.failed] or results
    names = dict.fromkeys(result.backend for result in results)
    if len(names) > 1:
        raise UsageError(f"Say which backend with -b: {', '.join(names)}.")
    result = results[0]
    return result, next(info for info in report.backends if info.key == result.key[:2])


def revisit(
    result: Result, report: Report, folder: Path, registry: Registry, source: str | None, download: bool
) -> tuple[Instance, SpecOracle]:
    """The case behind a stored result, and the oracle that judged it. `source` replaces its checkpoint's."""
    inputs = result.inputs if OWN_INPUTS in result.tags else None
    planned = PlannedCase(result.case, result.kind, result.options, inputs)
    try:
        instance = Catalog(registry.specs, ArrayStore(folder)).instance(planned)
    except KeyError:
        raise UsageError(f"The installed specs have no case {result.case}. Repeat the run with them.") from None
    if report.checkpoint and isinstance(instance, Given) and batches.is_batch(instance):
        run = msgspec.structs.replace(report.checkpoint, source=source or report.checkpoint.source)
        return batches.revisit(instance, result, run, download)
    return instance, SpecOracle(instance.spec, device=result.device)


@dataclass
class Replay:
    _instance: Instance
    _oracle: SpecOracle
    _result: Result
    _launch: Launch
    _variant: Variant
    _specs: Mapping[str, Spec]
    _timeout: float
    _process: BackendProcess | None = None

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None

    def again(self, folder: Path) -> Failure:
        """Runs the case on the inputs that the run stored."""
        stored = self._result.inputs and self._result.kind != "invalid" and not isinstance(self._instance, Given)
        arguments = load_arguments(ArrayStore(folder).get(str(self._result.inputs))) if stored else None
        return Failure(self._instance, self._outcome(self._instance, arguments, diagnose=True))

    def smallest(self, failure: Failure) -> Failure:
        if failure.instance.case.kind in ("invalid", "open"):  # their edits make sense at their own sizes only
            return failure
        if isinstance(failure.instance, Given):  # it has no options to walk down
            return failure
        best = failure

        def still_fails(instance: Instance) -> bool:
            nonlocal best
            try:
                arguments = instance.arguments(self._result.seed)
                self._oracle.expect(arguments, instance.dtype, instance.differentiates)
            except (ValueError, IndexError):  # the case's edit does not fit these options
                return False
            outcome = self._outcome(instance, arguments, diagnose=False)
            if same := _same_failure(instance, self._oracle, outcome, failure.outcome):
                best = Failure(instance, outcome)
            return same

        shrink(failure.instance, still_fails, _SHRINK_SECONDS)
        return best

    def _outcome(self, instance: Instance, arguments: Arguments | None, diagnose: bool) -> Outcome:
        if self._process and not self._process.alive:
            self.close()
        try:
            self._process = self._process or BackendProcess(self._launch, self._variant, self._specs, self._timeout)
        except StartupError as error:
            raise UsageError(str(error)) from error
        if self._result.device not in self._process.hello.devices:
            raise UsageError(f"{self._launch.name} has no {self._result.device} device here. Explain it where it ran.")
        case_run = SpecCaseRun(
            instance, self._result.seed, self._process, device=self._result.device, oracle=self._oracle
        )
        if refusal := case_run.refusal():
            return Outcome(refusal)
        try:
            return case_run.outcome(arguments, diagnose)
        except Died as death:
            return Outcome(verdict.died(death, str(death)), arguments or instance.arguments(self._result.seed))


def _same_failure(instance: Instance, oracle: SpecOracle, outcome: Outcome, original: Outcome) -> bool:
    def kind(of: Outcome) -> tuple[object, ...]:
        exception = of.verdict.message.partition(":")[0] if of.status == "error" else None
        return of.status, of.verdict.symptom, exception

    if kind(outcome) != kind(original):
        return False
    named = [mistake for mistake in instance.spec.mistakes if mistake.name == original.diagnosis.cause]
    return not named or bool(causes.reproducing(named, causes.AnsweredCall.of(outcome, instance, oracle)))
