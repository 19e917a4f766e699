"""The page's panels for a comparison of whole models: one for each problem, and one for each target that passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tensorparity_reports.renderings.model_facts import Fact, facts, searched
from tensorparity_reports.results.compared import MODEL, ModelOutcome, Step
from tensorparity_reports.results.groups import Group
from tensorparity_reports.results.model import Report, Result

_MOST_PANELS = 24
_LEAST = 1e-9  # an error of zero is drawn here
_MOST_TICKS = 6


@dataclass(frozen=True)
class Plot:
    """Error against depth. Places are percentages from the left and from the top."""

    points: list[tuple[float, float, Step]]
    band: str  # the corners of the region that rounding explains, for a polygon
    ticks: list[tuple[float, str]]

    @property
    def line(self) -> str:
        return " ".join(f"{x},{y}" for x, y, _ in self.points)


@dataclass(frozen=True)
class Panel:
    result: Result
    group: Group | None
    facts: list[Fact]
    outcome: ModelOutcome | None
    plot: Plot | None


def panels(report: Report, groups: Sequence[Group]) -> list[Panel]:
    if report.model is None:
        return []
    chosen: list[tuple[Result, Group | None]] = [(g.example, g) for g in groups if g.example.spec == MODEL]
    shown = {_series(result) for _, group in chosen if group for result in group.results}
    for result in report.results:
        if result.spec == MODEL and _series(result) not in shown:
            shown.add(_series(result))
            chosen.append((result, None))
    return [_panel(result, group, report) for result, group in chosen[:_MOST_PANELS]]


def _series(result: Result) -> tuple[object, ...]:
    return *result.key[:2], result.dtype, result.mode


def _panel(result: Result, group: Group | None, report: Report) -> Panel:
    outcome = searched(result, report)
    plot = _plot(outcome.steps, report.threshold) if outcome and len(outcome.steps) > 1 else None
    return Panel(result, group, facts(result, report), outcome, plot)


def _plot(steps: Sequence[Step], threshold: float) -> Plot:
    def decades(share: float) -> float:
        return math.log10(max(share, _LEAST))

    heights = [decades(share) for step in steps for share in (step.error, step.noise, threshold * step.noise)]
    lowest, highest = math.floor(min(heights)), math.ceil(max(heights))

    def down(height: float) -> float:
        return round(100 * (highest - height) / max(highest - lowest, 1), 2)

    across = [round(100 * number / (len(steps) - 1), 2) for number in range(len(steps))]
    edge = [f"{x},{down(decades(threshold * step.noise))}" for x, step in zip(across, steps, strict=True)]
    stride = math.ceil((highest - lowest + 1) / _MOST_TICKS)
    return Plot(
        points=[(x, down(decades(step.error)), step) for x, step in zip(across, steps, strict=True)],
        band=" ".join(["0,100", *edge, "100,100"]),
        ticks=[(down(power), f"1e{power}" if power else "1") for power in range(highest, lowest - 1, -stride)],
    )
