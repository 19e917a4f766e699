"""Runs single cases for tensorparity.testing, and turns their results into pytest's outcomes."""

import pytest
from msgspec.structs import replace

from tensorparity._execution.journal import Disturbed, Event, FailedToStart, Finished, Started
from tensorparity._execution.planning import config, targets
from tensorparity._execution.planning.options import Options, Selection
from tensorparity._execution.planning.participants import set_up
from tensorparity._execution.planning.plan import Lane, hazardous
from tensorparity._execution.planning.selection import check_names, select
from tensorparity._execution.scheduling.session import Session
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.backend import check_timeout
from tensorparity._subjects.variant import DEVICES, MODES
from tensorparity_core.text import printable
from tensorparity_reports.results import known_findings, own_findings
from tensorparity_reports.results.model import Result
from tensorparity_specs.internal.suite import Instance


class CaseRunner:
    """Starts the backend at the first case, so that collecting costs nothing and each xdist worker has its own."""

    def __init__(self, backend: str, selection: Selection, device: str, timeout: float, mode: str | None) -> None:
        check_names("device", [device], DEVICES)
        check_names("mode", modes := [mode] if mode else [], MODES)
        check_timeout(timeout)
        self._registry, self._config = registry.load(), config.load()
        selection = replace(selection, specs=self._registry.spec_names(selection.specs))
        self._target, *others = targets.resolve(self._registry, [backend], config=self._config)
        if others:
            raise pytest.UsageError("conformance() takes one backend. Call it once for each.")
        self.cases = sorted(select(selection, self._registry.specs), key=lambda instance: hazardous(instance.case.kind))
        (variant,) = Options(device=device, modes=modes).variants(self._target.backend.mode)
        self._settings = variant, selection.seed, timeout
        self._session: Session | None = None
        self._findings = known_findings.Index([])
        self._events: list[Event] = []
        self._problem = ""

    def check(self, instance: Instance, pytest_config: pytest.Config) -> None:
        if not (self._session or self._problem):
            self._open(pytest_config)
        self._events.clear()
        if self._session:
            self._session.run(instance)
        for event in self._events:
            match event:
                case FailedToStart():
                    self._problem = event.message
                case Started() if (device := self._settings[0].device) not in event.hello.devices:
                    self._problem = f"{event.backend} has no {device} device here."
                case Disturbed(incident=incident):
                    _fail(
                        f"{incident.message}. The case then ran alone, so an earlier one did the damage.", incident.log
                    )
                case Finished():
                    return self._conclude(event.result, instance)
        return _fail(self._problem)

    def _open(self, pytest_config: pytest.Config) -> None:
        options, specs = self._config.options({}), self._registry.specs
        own = own_findings.load(options.findings)
        (participant,) = set_up([self._target], own, specs, options.install, print)
        self._findings, self._problem = known_findings.Index(participant.findings), str(participant.problem or "")
        if participant.launch:
            self._session = Session(
                Lane(participant.launch, participant.findings), *self._settings, specs, self._events.append
            )
            pytest_config.add_cleanup(self._close)

    def _close(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def _conclude(self, result: Result, instance: Instance) -> None:
        if result.status in ("unsupported", "inconclusive"):
            pytest.skip(printable(f"{result.status}: {result.message}"))
        if not result.failed:
            return
        if finding := self._findings.covering(result):
            pytest.xfail(printable(f"{finding.id}: {finding.reason}"))
        fix = next((mistake.fix for mistake in instance.spec.mistakes if mistake.name == result.cause), "")
        fix = f"{result.explanation.summary} {result.explanation.fix}" if result.explanation else fix
        cause = f"Cause: {result.cause}. {fix}" if result.cause else ""
        _fail(f"{result.status}: {result.message}", cause, *result.clues, result.log)


def _fail(*lines: str) -> None:
    pytest.fail(printable("\n".join(filter(None, lines))), pytrace=False)
