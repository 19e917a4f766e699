"""The backends of a run, with their findings and interpreters."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from tensorparity._backends.environments import interpreters
from tensorparity._backends.environments.managed import Announce
from tensorparity._backends.plugins import registry
from tensorparity._backends.plugins.declarations import Backend
from tensorparity._backends.process.launch import Launch
from tensorparity._backends.target import Target
from tensorparity_core.errors import UsageError
from tensorparity_reports.results import known_findings
from tensorparity_reports.results.model import Finding
from tensorparity_reports.results.own_findings import OwnFindings
from tensorparity_specs import Spec


@dataclass(frozen=True)
class Participant:
    target: Target
    findings: list[Finding] = field(default_factory=list)
    launch: Launch | None = None
    problem: UsageError | None = None  # why there is no launch


def set_up(
    targets: Sequence[Target], own: OwnFindings, specs: Mapping[str, Spec], install: bool, announce: Announce
) -> list[Participant]:
    """Finds each target's findings and interpreter. A target that cannot be set up does not stop the others."""

    def widened(finding: Finding) -> Finding:
        """A plugin's finding also holds for its backend under another name or version."""
        aliases = [target.name for target in targets if not target.port and target.backend.name in finding.backends]
        return msgspec.structs.replace(finding, backends=list(dict.fromkeys([*finding.backends, *aliases])))

    def one(target: Target) -> Participant:
        try:
            shipped = [widened(finding) for finding in _shipped(target.backend, specs)]
            findings = [finding for finding in own.after(shipped) if target.name in finding.backends]
            return Participant(target, findings, interpreters.prepare(target, specs, install, announce))
        except UsageError as error:
            return Participant(target, problem=error)

    return [one(target) for target in targets]


def _shipped(backend: Backend, specs: Mapping[str, Spec]) -> Iterator[Finding]:
    """Ours say nothing of another spec that has taken a built-in one's name."""
    ours = backend.module.partition(".")[0] in registry.built_in_packages()
    replaced = registry.replacing(specs) if ours else []
    for finding in known_findings.read(backend.findings) if backend.findings else []:
        cases = [pattern for pattern in finding.cases if pattern.partition("/")[0] not in replaced]
        if cases or not finding.cases:
            yield msgspec.structs.replace(finding, cases=cases)
