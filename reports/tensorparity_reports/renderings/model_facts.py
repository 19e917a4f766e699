"""What is known of one result of a comparison beyond its message, as short labelled lines."""

from collections.abc import Iterator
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
    alike = [r for r in report.results if r.key[:2] == result.key[:2] and r.culprit and r.culprit == result.culprit]
    found = [outcomes[r.key] for r in (result, *alike) if r.key in outcomes]
    return next((outcome for outcome in found if outcome.tensors), next(iter(found), None))


def facts(result: Result, report: Report) -> list[Fact]:
    found = []
    if result.culprit:
        found.append(Fact("First wrong", result.culprit.text, code=True))
        found.append(Fact("In the target", result.culprit.target or "", code=True))
    if outcome := searched(result, report):
        found.append(Fact("Source call", outcome.call, code=True))
        found.append(Fact("Target call", outcome.target_call, code=True))
        found += [Fact("Weights", text) for text in _unpaired(outcome)]
        found += [Fact("The gap", split_text(outcome.split))] if outcome.split else []
        found += [Fact("Note", note) for note in outcome.notes]
    return [fact for fact in found if fact.text]


def split_text(split: Split) -> str:
    parts = {"the weights' rounding": split.weights_db, "the runtime's own rounding": split.runtime_db}
    costs = [f"{what} leaves {decibels:.1f} dB" for what, decibels in parts.items() if decibels is not None]
    return listed([*costs, "no bug was found" if split.bugs_db is None else f"the bugs leave {split.bugs_db:.1f} dB"])


def _unpaired(outcome: ModelOutcome) -> Iterator[str]:
    ours, theirs = outcome.unpaired_weights, outcome.unpaired_target_weights
    if min(len(ours), len(theirs)) >= _MANY:
        yield (
            f"{len(ours):,} of the source's and {len(theirs):,} of the target's have no partner. "
            "Folding or quantising does that, and so does loading other weights."
        )
        return
    for side, names in (("source", ours), ("target", theirs)):
        if names:
            yield f"no partner for the {side}'s {listed(names, 3)}"
