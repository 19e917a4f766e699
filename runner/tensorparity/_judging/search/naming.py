"""A hypothesis that has stood its tests, as the fields of a result."""

from typing import Any

from tensorparity_core.suspects import Hypothesis
from tensorparity_reports.results.model import Explanation


def fields(hypothesis: Hypothesis) -> dict[str, Any]:
    ordered = sorted(hypothesis, key=lambda suspect: suspect.name)
    summary = " ".join(dict.fromkeys(suspect.filled(suspect.summary) for suspect in ordered))
    fix = " ".join(dict.fromkeys(suspect.filled(suspect.fix) for suspect in ordered))
    cause = "+".join(dict.fromkeys(suspect.name for suspect in ordered))
    return {"cause": cause, "suspects": [], "explanation": Explanation(summary=summary, fix=fix)}
