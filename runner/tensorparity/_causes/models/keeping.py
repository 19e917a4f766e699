"""Searches for a few parts of a target which, kept in float32, mend an overflow or an underflow."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorparity._causes.find_cause import Experiments
from tensorparity._causes.models import overflow
from tensorparity._causes.search.budget import Budget
from tensorparity._judge.comparison import distance
from tensorparity._judge.models.measuring import Measurement, ModelPair
from tensorparity._judge.outcome import Diagnosis
from tensorparity._subjects.models.side import Kept
from tensorparity._subjects.process.model import Node
from tensorparity_core import catalogue
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_core.text import listed, ratio_text
from tensorparity_reports.results.model import Explanation

_MOST_SHOWN = 300  # characters of names; more would not fit the terminal's few lines
_UNDERFLOWING = 1.0, 0.1, 0.0  # the share of a tensor that may underflow; at first only overflows are kept
_NOT_ENOUGH = "Keeping the steps that leave the range in float32 was tried, and is not enough to make it pass."


class KeepingExperiments(Experiments):
    """Each suspect is a run of steps that pass out-of-range tensors to each other, and so must be kept together."""

    def __init__(self, both: ModelPair, budget: Budget) -> None:
        self.subject = both.target.side.name
        self._both = both
        self._budget = budget
        self._passed: Measurement | None = None  # the first run that passed
        self._best: tuple[Hypothesis, Kept, float] | None = None  # the smallest that has passed, with its error ratio

    def candidates(self) -> Iterator[Hypothesis]:
        """With all of it in float32, one trace shows every tensor that is out of range, and not only the first."""
        target = self._both.target
        assert target.trace
        everything = [[node] for node in target.trace.nodes]
        self._budget.check()
        nodes = target.side.keeping(target.inputs, everything, trace=True).run.nodes
        for share in _UNDERFLOWING:
            if hypothesis := tuple(_runs(nodes, share)):
                yield hypothesis

    def stands(self, hypothesis: Hypothesis) -> bool:
        kept = self._run(hypothesis)
        found = overflow.measured(self._both, kept.run)
        if not found.failed:
            self._passed, self._best = found, (hypothesis, kept, found.ratio)
        return not found.failed

    def does_as_well(self, part: Hypothesis, whole: Hypothesis) -> bool:
        assert self._passed
        kept = self._run(part)
        found = replace(self._passed, outputs=self._both.renamed(kept.run.outputs))
        if found.failed or distance(found.expectation, found.outputs) > max(2 * self._passed.ratio, 1.0):
            return False
        self._best = part, kept, found.ratio
        return True

    def conclude(self, found: Hypothesis) -> list[str]:
        return []

    def advised(self, known: Diagnosis, cut_short: list[str]) -> Diagnosis:
        """A set that has passed is given even if there was no time left to make it smaller."""
        if self._best is None or known.cause is None:
            return replace(known, clues=cut_short or [_NOT_ENOUGH])
        hypothesis, kept, ratio = self._best
        names = json.dumps(kept.names)
        if len(names) > _MOST_SHOWN:
            names = f"the {len(kept.names)} names under keep_in_float32 in report.json"
        entry = catalogue.entry(known.cause, advice=kept.advice.format(names=names))
        why = f"They are needed because {listed((suspect.summary for suspect in hypothesis), 4)}."
        proof = f"With them in float32, it passes on these inputs at an error ratio of {ratio_text(ratio)}."
        parts = list(filter(None, kept.names))  # the whole model has no name
        explanation = Explanation(summary=entry.summary, fix=entry.fix)
        return replace(known, explanation=explanation, clues=[f"{proof} {why}", *cut_short], keep_in_float32=parts)

    def _run(self, hypothesis: Hypothesis) -> Kept:
        self._budget.check()
        target = self._both.target
        return target.side.keeping(target.inputs, [suspect.edit for suspect in hypothesis], trace=False)


def _runs(nodes: Sequence[Node], share: float) -> Iterator[Suspect]:
    """A tensor that is out of range joins the step that makes it with those that read it."""
    losses = {number: loss for number, node in enumerate(nodes) if (loss := overflow.lost(node, share))}
    runs: list[set[int]] = []
    for number, node in enumerate(nodes):
        read = losses.keys() & node.inputs
        if read or number in losses:
            joined = {number}.union(*(run for run in runs if run & read))
            runs = [*(run for run in runs if not run & read), joined]
    # The outermost is dropped first. It may be a mask's, and keeping its module would make all others seem needless.
    for run in sorted(runs, key=lambda run: min(_depth(nodes[number]) for number in run)):
        cause, what = losses[min(run)]
        yield Suspect(cause, f"{nodes[min(run)].where} {what}", "", [nodes[number] for number in sorted(run)])


def _depth(node: Node) -> int:
    return len(node.layer.split(".")) if node.layer else 0
