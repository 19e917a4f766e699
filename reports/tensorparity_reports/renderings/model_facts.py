"""What is known of one result of a comparison beyond its message, as short labelled lines."""

from typing import NamedTuple

from tensorparity_core.text import listed
from tensorparity_reports.results.compared import ModelOutcome, Split
from tensorparity_reports.results.model import Report, Result

_MANY = 16  # weights without a partner; so many are seldom a mistake


class Fact(NamedTuple):
    label: str
    text: str
    code: bool = False


def searched(result: Result, report: Report) -> ModelOutcome | None:
    """The outcome that holds its culprit's details. Later cases that fail alike are not searched again."""
    if report.model is None:
        return None
    outcomes = {outcome.key: outcome for outcome in report.model.outcomes}
    same = [r for r in report.results if r.key[:2] == result.key[:2] and r.culprit and r.culprit == result.culprit]
    alike = sorted(same, key=lambda other: other.dtype != result.dtype)
    found = [outcomes[r.key] for r in (result, *alike) if r.key in outcomes]
    return min(found, key=lambda outcome: (not outcome.tensors, not outcome.call), default=None)


def facts(result: Result, report: Report) -> list[Fact]:
    outcome = searched(result, report)
    return [*of_the_place(result, outcome), *([*of_the_gap(outcome), *notes(outcome)] if outcome else [])]


def of_the_place(result: Result, outcome: ModelOutcome | None) -> list[Fact]:
    found = []
    if result.culprit:
        found.append(Fact("First wrong", result.culprit.text, code=True))
        found.append(Fact("In the target", result.culprit.target or "", code=True))
    if outcome:
        found.append(Fact("Source call", outcome.call, code=True))
        found.append(Fact("Target call", outcome.target_call, code=True))
        found.append(Fact("Weights", _unpaired(result, outcome)))
    return [fact for fact in found if fact.text]


def of_the_gap(outcome: ModelOutcome) -> list[Fact]:
    return [Fact("The gap", _split_text(outcome.split))] if outcome.split else []


def notes(outcome: ModelOutcome) -> list[Fact]:
    return [Fact("Note", note) for note in outcome.notes]


def _split_text(split: Split) -> str:
    parts = {"the weights' rounding": split.weights_db, "the runtime's own rounding": split.runtime_db}
    costs = [f"{what} leaves {decibels:.1f} dB" for what, decibels in parts.items() if decibels is not None]
    return listed([*costs, "no bug was found" if split.bugs_db is None else f"the bugs leave {split.bugs_db:.1f} dB"])


def _unpaired(result: Result, outcome: ModelOutcome) -> str:
    """Exporters fold weights and add constants, so one without a partner is a lead only at an unexplained culprit."""
    ours, theirs = outcome.unpaired_weights, outcome.unpaired_target_weights
    if result.cause or not result.failed:
        return ""
    if min(len(ours), len(theirs)) >= _MANY:
        return (
            f"{len(ours):,} of the source's and {len(theirs):,} of the target's have no partner. "
            "Folding or quantising does that, and so does loading other weights."
        )
    if culprit := result.culprit:
        ours = [name for name in ours if name in outcome.culprit_weights or name.startswith(f"{culprit.layer}.")]
    return f"no partner for the source's {listed(ours, 3)}" if ours else ""
