"""What a look below the noise adds to the verdict on a half-precision answer that is within the limit."""

from dataclasses import dataclass, field

from tensorparity._causes.search import naming
from tensorparity._judge.outcome import Diagnosis
from tensorparity._judge.verdict import Fault
from tensorparity._subjects.process.answer import Died
from tensorparity_core.suspects import Hypothesis
from tensorparity_reports.results.compared import Culprit
from tensorparity_reports.results.coverage import Gap

CHECK = "below the noise"


@dataclass(frozen=True)
class Hidden:
    faults: list[Fault] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)


def shown(found: Hypothesis, message: str, culprit: Culprit | None = None) -> Hidden:
    return Hidden([Fault("values", message)], diagnosis=naming.named(found, Diagnosis(culprit=culprit)))


def cut_short(death: Died) -> Gap:
    return Gap("check", CHECK, f"the search for a mistake below the noise was cut short: {death}", True)
