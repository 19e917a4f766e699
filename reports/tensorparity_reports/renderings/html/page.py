"""report.html: one file that needs no network."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from markupsafe import Markup

from tensorparity_core.array_files import ArrayStore
from tensorparity_reports.renderings import commands, timing
from tensorparity_reports.renderings.conventions import disagreements
from tensorparity_reports.renderings.html import templating
from tensorparity_reports.renderings.html.code_paths import ROUTES, code_paths
from tensorparity_reports.renderings.html.model_panels import panels
from tensorparity_reports.renderings.html.page_data import page_data
from tensorparity_reports.renderings.html.problems import problems
from tensorparity_reports.renderings.overview import Overview, overview
from tensorparity_reports.results.model import Report, Result

# The plot's axis, in powers of ten. Errors beyond it are drawn at its ends.
_LOWEST, _HIGHEST, _BARS_PER_DECADE = -2, 6, 6


@dataclass(frozen=True)
class _Histogram:
    """One backend's error ratios."""

    label: str
    bars: list[tuple[float, float, int, bool]]  # left edge and height in percent, how many, above the threshold
    median: float | None
    worst_pass: float | None
    above: int


def render(report: Report, store: ArrayStore) -> str:
    folder = store.folder.parent
    view = overview(report, folder)
    return templating.render(
        "report.html",
        scripts=("data.js", "address.js", "drawings.js", "detail.js", "distances.js", "results.js", "navigation.js"),
        report=report,
        view=view,
        problems=problems(report, view.groups),
        what_a_ratio_is=_what_a_ratio_is(report, view),
        panels=panels(report, view.groups),
        specs={spec.name: spec for spec in report.specs},
        disagreements=disagreements(report),
        paths=code_paths(report),
        routes=ROUTES,
        spent=timing.by_backend(report),
        histograms=_histograms(report),
        bar_width=100 / ((_HIGHEST - _LOWEST) * _BARS_PER_DECADE),
        position=_position,
        link=templating.link,
        case_link=lambda result: templating.link(case=result.case, on=result.label),
        investigate=lambda result: commands.investigate(result, report, folder),
        data=Markup(page_data(report, view.groups, store, _what_a_ratio_is(report, view))),
    )


def _what_a_ratio_is(report: Report, view: Overview) -> str:
    right = "source model's" if view.only_models else "exact"
    return (
        f"An error ratio is the distance from the {right} answer, in multiples of the noise that rounding causes. "
        f"About 1 is normal, and above {report.threshold:g} is a mismatch."
    )


def _position(ratio: float) -> float:
    """Along the plot's axis, in percent."""
    return 100 * min(max((math.log10(max(ratio, 1e-300)) - _LOWEST) / (_HIGHEST - _LOWEST), 0), 1)


def _histograms(report: Report) -> list[_Histogram]:
    """Exact results are left out: they have no noise to be measured against, and would bury the rest."""
    measured: defaultdict[str, list[tuple[float, Result]]] = defaultdict(list)
    for result in report.results:
        if result.error_ratio and result.status in ("pass", "mismatch"):
            measured[result.label].append((result.error_ratio, result))

    slots = (_HIGHEST - _LOWEST) * _BARS_PER_DECADE
    histograms = []
    for name, results in measured.items():
        bars = Counter((min(int(_position(r) * slots / 100), slots - 1), r > report.threshold) for r, _ in results)
        tallest = max(bars.values())
        passes = [ratio for ratio, result in results if result.status == "pass"]
        histograms.append(
            _Histogram(
                name,
                [
                    (100 * slot / slots, 100 * math.sqrt(n / tallest), n, over)
                    for (slot, over), n in sorted(bars.items())
                ],
                statistics.median(passes) if passes else None,
                max(passes, default=None),
                sum(ratio > report.threshold for ratio, _ in results),
            )
        )
    return histograms
