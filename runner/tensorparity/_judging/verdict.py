"""What the judge found in one case, with the arrays behind it."""

from dataclasses import dataclass, field
from typing import Any

from tensorparity._backends.variant import Variant
from tensorparity._judging.causes import Trial
from tensorparity._judging.evidence import Evidence
from tensorparity._judging.oracle import Oracle
from tensorparity_core.expected import Expectation
from tensorparity_reports.results.model import Result, Status
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs
from tensorparity_specs.internal.suite import Instance


@dataclass(frozen=True)
class Verdict:
    status: Status
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the Result
    arguments: Arguments | None = None
    expectation: Expectation | None = None
    outputs: Outputs = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    note: bytes = b""  # whatever its workload wants back when the report is written

    def trial(self, instance: Instance, oracle: Oracle) -> Trial:
        assert self.arguments is not None
        assert self.expectation is not None
        return Trial(instance.spec, oracle, instance.dtype, self.arguments, self.expectation, self.outputs)

    def result(self, instance: Instance, seed: int, backend: str, variant: Variant) -> Result:
        return Result(
            case=instance.id,
            spec=instance.spec.name,
            kind=instance.case.kind,
            tags=instance.tags,
            dtype=instance.dtype,
            backend=backend,
            device=variant.device,
            mode=variant.mode if variant.other_mode else self.evidence.mode or variant.mode,
            other_mode=variant.other_mode,
            status=self.status,
            known=False,
            seed=seed,
            options=dict(instance.case.options) if "generated" in instance.case.tags else None,
            output_device=self.evidence.output_device,
            route=self.evidence.route,
            kernels=self.evidence.kernels_id,
            **{"error_ratio": None, "cause": None, "seconds": 0.0, **self.details},
        )
