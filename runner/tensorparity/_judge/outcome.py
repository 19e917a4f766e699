"""All that one case has shown: its verdict, what is known of the cause, and the arrays behind both."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import UNSET

from tensorparity._judge.evidence import Evidence
from tensorparity._judge.verdict import Verdict
from tensorparity._oracles.oracle import RunnableCase, oracle_name
from tensorparity._subjects.variant import Variant
from tensorparity_core.expected import THRESHOLD, Expectation
from tensorparity_reports.results.compared import MODEL, Culprit
from tensorparity_reports.results.model import Explanation, Result, Status
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs

LOWER_PRECISION = "lower-precision"  # the cause that specs and models have alike


@dataclass(frozen=True)
class Diagnosis:
    """Why an answer is wrong. It has no bearing on the status."""

    cause: str | None = None
    explanation: Explanation | None = None
    suspects: list[str] = field(default_factory=list)
    clues: list[str] = field(default_factory=list)
    reproduced_by: list[str] = field(default_factory=list)
    culprit: Culprit | None = None
    keep_in_float32: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    arguments: Arguments | None = None
    expectation: Expectation | None = None
    outputs: Outputs = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    snr_db: float | None = None  # of a model's worst output
    note: bytes = b""  # whatever its workload wants back when the report is written

    @property
    def status(self) -> Status:
        return self.verdict.status

    @property
    def is_below_the_noise(self) -> bool:
        """Whether it failed although its values are within the limit, by a mistake that only many calls show."""
        return self.verdict.symptom == "values" and (self.verdict.error_ratio or math.inf) <= THRESHOLD

    def saying(self, message: str, varies: bool = False) -> "Outcome":
        return replace(self, verdict=replace(self.verdict, message=message, varies=varies or self.verdict.varies))

    def result(self, instance: RunnableCase, seed: int, backend: str, variant: Variant) -> Result:
        of_model, coverage = oracle_name(instance) == MODEL, self.verdict.coverage
        fields: dict[str, Any] = vars(self.verdict) | vars(self.diagnosis)
        fields["coverage"] = coverage if of_model or (coverage and coverage.gaps) else None
        fields["culprit"], fields["snr_db"] = (self.diagnosis.culprit, self.snr_db) if of_model else (UNSET, UNSET)
        return Result(
            case=instance.id,
            spec=oracle_name(instance),
            kind=instance.case.kind,
            tags=instance.tags,
            dtype=instance.dtype,
            backend=backend,
            device=variant.device,
            mode=variant.mode if variant.other_mode else self.evidence.mode or variant.mode,
            other_mode=variant.other_mode,
            known=False,
            seconds=0.0,
            seed=seed,
            options=dict(instance.case.options) if "generated" in instance.case.tags else None,
            output_device=self.evidence.output_device,
            route=self.evidence.route,
            kernels=self.evidence.kernels_id,
            **fields,
        )
