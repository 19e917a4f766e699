"""For a target that computes in fewer bits: whether its difference is a bug or the rounding, and what that costs."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorparity_core.text import count, listed
from tensorparity_reports.renderings import model_words
from tensorparity_reports.renderings.model_facts import Fact, of_the_gap
from tensorparity_reports.results.compared import Change, OutputFigures
from tensorparity_reports.results.coverage import Gap
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.targets import ComparedCase, ComparedTarget

_HALVES = ("float16", "bfloat16")
_MOST_CHANGES = 20
_A_BUG = "A bug, not the rounding."
_HOW_IT_SHOWS = {
    "twin": "With its rounding taken away, it still differs from the source",
    "step": "One of its steps errs by more than that step's own rounding",
}


@dataclass(frozen=True)
class TopChanges:
    """The rows of one output of scores whose top label or token is another, over some cases."""

    parts: list[tuple[ComparedCase, OutputFigures]]

    @property
    def output(self) -> str:
        return self.parts[0][1].name

    @property
    def rows(self) -> int:
        return sum(figures.rows for _, figures in self.parts)

    @property
    def changed(self) -> int:
        return sum(figures.changed_rows for _, figures in self.parts)

    @property
    def near_ties(self) -> int | None:
        counted = [figures.near_ties for _, figures in self.parts if figures.near_ties is not None]
        return sum(counted) if counted else None

    @property
    def kl_divergence(self) -> float | None:
        known = [(own.kl_divergence, own.rows) for _, own in self.parts if own.kl_divergence is not None]
        return sum(kl * rows for kl, rows in known) / sum(rows for _, rows in known) if known else None

    @property
    def shown(self) -> list[tuple[ComparedCase, Change]]:
        return [(case, change) for case, figures in self.parts for change in figures.changes][:_MOST_CHANGES]

    @property
    def noun(self) -> str:
        figures = self.parts[0][1]
        is_wide = len(figures.shape) == 3 and figures.shape[-1] > 1000
        return "token" if is_wide or any(change.tokens for _, change in self.shown) else "label"

    @property
    def ties(self) -> str:
        if not self.changed or self.near_ties is None:
            return ""
        if self.changed == 1:
            return "it is a near tie" if self.near_ties else "it is no near tie"
        if self.near_ties == self.changed:
            return "all are near ties"
        return f"{self.near_ties:,} of them {'is a near tie' if self.near_ties == 1 else 'are near ties'}"

    @property
    def sentence(self) -> str:
        what = f"the top {self.noun} changes in {self.changed:,} of {count(self.rows, 'row')}"
        return f"{what}, and {self.ties}" if self.ties else what


@dataclass(frozen=True)
class RoundingCost:
    answer: str  # to "a bug or the rounding?"
    reason: str
    has_bug: bool  # on the first inputs, so that the figures hold more than the rounding
    worst: OutputFigures | None  # on the run's own inputs, as are the changes
    changes: TopChanges | None
    lowest: str  # a sentence for whoever must choose a floor

    @property
    def is_a_bug(self) -> bool:
        return self.answer == _A_BUG

    @property
    def cost(self) -> str:
        if self.worst is None or self.worst.snr_db is None:
            return ""
        if self.worst.max_abs_difference == 0:
            return "no error at all"
        parts = [f"{model_words.decibels(self.worst.snr_db)} dB of signal to error in {self.worst.name}"]
        if self.changes and self.changes.kl_divergence is not None:
            parts.append(f"a KL divergence of {model_words.divergence(self.changes.kl_divergence)}")
        return listed(parts)

    @property
    def error_share(self) -> str:
        return model_words.percent(10 ** (-((self.worst and self.worst.snr_db) or 0.0) / 20))


def top_changes(cases: Sequence[ComparedCase]) -> TopChanges | None:
    """Of the output that changes most."""
    scores = [(case, figures) for case in cases for figures in case.outcome.outputs if figures.rows]
    by_output = grouped((part for part in scores if not part[0].is_backward), by=lambda part: part[1].name)
    return max(map(TopChanges, by_output.values()), key=lambda changes: changes.changed, default=None)


def rounding(target: ComparedTarget) -> RoundingCost | None:
    """None for a target that does not round, or that gave no answer."""
    first = target.first
    rounds = first.result.dtype in _HALVES or first.has_fewer_bits or first.outcome.computes_in or first.outcome.split
    if not (rounds and first.outcome.outputs):
        return None
    own = [case for case in target.cases if case.is_own]
    measured = [figures for case in own for figures in case.outcome.outputs if figures.snr_db is not None]
    worst = min(measured, key=lambda figures: figures.snr_db or 0.0, default=None)
    return RoundingCost(*_judgement(target), worst=worst, changes=top_changes(own), lowest=_lowest(target))


def _lowest(target: ComparedTarget) -> str:
    """A floor holds for the variations too."""
    errors = {case.name: case.error for case in target.cases if case.fails_by_rounding and not case.result.known}
    decibels = {name: error.value for name, error in errors.items() if error and error.kind == "decibels"}
    if not decibels:
        return ""
    name = min(decibels, key=decibels.__getitem__)
    return f"The lowest of any case is {model_words.decibels(decibels[name])} dB, in {name}."


def _judgement(target: ComparedTarget) -> tuple[str, str, bool]:
    first = target.first
    gaps = _unchecked(first)
    wrong = [c for c in target.cases if c.result.status == "mismatch" and c.outcome.outputs and not c.fails_by_rounding]
    suspects = wrong if all(any(gap.hole for gap in _unchecked(case)) for case in wrong) else []
    holes = [gap.reason for case in (first, *suspects) for gap in _unchecked(case) if gap.hole]
    if holes and not any(case.result.cause or case.result.culprit for case in wrong):
        return "A bug cannot be ruled out.", f"It could not be checked in full: {holes[0]}.", False
    if wrong:
        where = "" if first in wrong else f" in {listed((case.name for case in wrong), 3)}"
        how = _HOW_IT_SHOWS.get(
            wrong[0].error.kind if wrong[0].error else "", "Rounding does not explain its difference"
        )
        return _A_BUG, f"{how}{where}.", first in wrong
    if first.outcome.split or first.outcome.followed:
        return "Rounding, not a bug.", "Its arithmetic was checked inside too, where rounding cannot hide one.", False
    if first.outcome.is_the_source:
        return "Rounding, not a bug.", "It is the source itself, and rounding explains its outputs.", False
    unseen = next((f": {gap.reason}" for gap in gaps if gap.name.startswith("each ")), "")
    return "No bug shows at its outputs.", f"Its inside was not judged{unseen}.", False


def _unchecked(case: ComparedCase) -> list[Gap]:
    return [gap for gap in (case.result.coverage.gaps if case.result.coverage else ()) if gap.part == "check"]


def facts(target: ComparedTarget) -> list[Fact]:
    if (found := rounding(target)) is None:
        return []
    first, is_alone = target.first.result, sum(case.is_own for case in target.cases) == 1
    is_told = is_alone and first.cause == "quantised" and ("KL" in first.message or "KL" not in found.cost)
    lines = [Fact("Rounding", f"{found.answer} {found.reason}")]
    lines += [] if found.has_bug or is_told else [Fact("It leaves", found.cost)]
    lines += of_the_gap(target.first.outcome)
    if found.changes and not found.has_bug:
        lines.append(Fact("Changes", found.changes.sentence))
    return [fact for fact in (*lines, Fact("For a floor", found.lowest)) if fact.text]
