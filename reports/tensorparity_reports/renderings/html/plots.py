"""The figures that the page's script draws for a comparison: each traced case by op, and each sequence by position."""

import math
from collections.abc import Sequence
from typing import Any

from tensorparity_core.text import printable
from tensorparity_reports.results.compared import ModelOutcome
from tensorparity_reports.results.targets import ComparedCase, ComparedTarget

_MOST_STEPS, _FEWEST_STEPS = 100_000, 300  # of the whole page, and what a case keeps however many there are


class Plots:
    """Templates ask for a plot's number, and `data` then holds the plots that were asked for."""

    def __init__(self, targets: Sequence[ComparedTarget]) -> None:
        self._numbers: dict[tuple[str, ComparedCase], int] = {}
        self._plots: list[dict[str, Any]] = []
        self._texts: dict[str, int] = {}
        self._room = _MOST_STEPS
        self._waiting = sum(case.is_traced for target in targets for case in target.cases)

    def of_ops(self, case: ComparedCase) -> int:
        if ("ops", case) not in self._numbers:
            self._add("ops", case, self._by_op(case))
        return self._numbers["ops", case]

    def of_positions(self, case: ComparedCase) -> int:
        if ("positions", case) not in self._numbers:
            self._add("positions", case, _by_position(case))
        return self._numbers["positions", case]

    @property
    def data(self) -> dict[str, Any]:
        return {"plots": self._plots, "texts": list(map(printable, self._texts))}

    def _add(self, kind: str, case: ComparedCase, plot: dict[str, Any]) -> None:
        self._numbers[kind, case] = len(self._plots)
        self._plots.append({"kind": kind, **plot})

    def _by_op(self, case: ComparedCase) -> dict[str, Any]:
        """A row is the op's number, its layer, op and partner, and for each pass its error, allowance and state."""
        outcome, self._waiting = case.outcome, self._waiting - 1
        passes = [outcome.steps, *([outcome.backward] if len(outcome.backward) == len(outcome.steps) else [])]
        kept = _worst_of_each_stretch(outcome, max(self._room - _FEWEST_STEPS * self._waiting, _FEWEST_STEPS))
        self._room -= len(kept)
        rows = []
        for number in kept:
            step = outcome.steps[number]
            row: list[float] = [number, *(self._text(name) for name in (step.layer, step.op, step.target))]
            for own in (steps[number] for steps in passes):
                row += own.error, float(f"{outcome.step_limit * own.noise:.3g}"), 2 if own.culprit else int(own.wrong)
            rows.append(row)
        return {"rows": rows, "total": len(outcome.steps), "judged": has_allowances(case)}

    def _text(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))


def has_allowances(case: ComparedCase) -> bool:
    """A target with fewer bits is beyond the noise everywhere, unless its twin or its steps were measured."""
    return case.outcome.followed or case.outcome.of_twin or not case.has_fewer_bits


def is_by_noise(case: ComparedCase) -> bool:
    """Whether its positions are judged by their error ratios."""
    positions = case.outcome.positions
    return bool(positions and positions.error_ratios and (case.outcome.twin_ratio or not case.has_fewer_bits))


def _worst_of_each_stretch(outcome: ModelOutcome, most: int) -> list[int]:
    steps = outcome.backward if len(outcome.backward) == len(outcome.steps) else outcome.steps
    width = math.ceil(len(steps) / most)
    stretches = (range(start, min(start + width, len(steps))) for start in range(0, len(steps), width))
    return [max(part, key=lambda n: (steps[n].culprit, steps[n].error / (steps[n].noise or 1))) for part in stretches]


def _by_position(case: ComparedCase) -> dict[str, Any]:
    found, by_noise = case.outcome.positions, is_by_noise(case)
    assert found
    return {
        "positions": found.positions,
        "values": found.error_ratios if by_noise else found.errors,
        "starts": found.starts,
        "first": found.first_wrong if by_noise else None,
        "judged": by_noise,
    }
