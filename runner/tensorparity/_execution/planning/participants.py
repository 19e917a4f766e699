"""The backends of a run, with their findings and interpreters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from tensorparity._subjects.environments import interpreters
from tensorparity._subjects.environments.managed import Announce
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.target import Target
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
            file = target.backend.findings
            shipped = [widened(finding) for finding in known_findings.read(file)] if file else []
            findings = [finding for finding in own.after(shipped) if target.name in finding.backends]
            return Participant(target, findings, interpreters.prepare(target, specs, install, announce))
        except UsageError as error:
            return Participant(target, problem=error)

    return [one(target) for target in targets]
