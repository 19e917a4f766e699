"""report.html: one file that needs no network."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass

from markupsafe import Markup

from tensorparity_core.array_files import ArrayStore
from tensorparity_reports.renderings import commands, timing
from tensorparity_reports.renderings.conventions import disagreements
from tensorparity_reports.renderings.html import comparison, templating
from tensorparity_reports.renderings.html.page_data import page_data
from tensorparity_reports.renderings.html.problems import problems
from tensorparity_reports.renderings.matrix import ROUTES
from tensorparity_reports.renderings.overview import Overview, overview
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import Report, Result

# The plot's axis, in powers of ten. Errors beyond it are drawn at its ends.
_LOWEST, _HIGHEST = -2, 6
_BARS = 6 * (_HIGHEST - _LOWEST)  # six to a decade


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
    of_targets = ("plot.js", "ops.js", "targets.js") if view.targets else ()
    of_specs = () if view.only_models else ("distances.js", "results.js")
    return templating.render(
        "comparison.html" if view.only_models else "report.html",
        scripts=("data.js", "address.js", "drawings.js", "detail.js", *of_targets, *of_specs, "navigation.js"),
        styles=("targets.css",) if view.targets else (),
        report=report,
        view=view,
        notices=[notice for notice in view.notices if not notice.of_a_case],
        problems=problems(report, view.groups),
        what_a_ratio_is=_what_a_ratio_is(report, view),
        **comparison.context(view.targets),
        specs={spec.name: spec for spec in report.specs},
        disagreements=disagreements(report),
        traced=any(result.route for result in report.results),
        routes=ROUTES,
        spent=timing.by_backend(report),
        histograms=_histograms(report),
        bar_width=100 / _BARS,
        position=_position,
        link=templating.link,
        case_link=lambda result: templating.link(case=result.case, on=result.label),
        investigate=lambda result: commands.investigate(result, report, folder),
        data=Markup(page_data(report, view, store, _what_a_ratio_is(report, view))),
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
    measured = [r for r in report.results if r.error_ratio and r.status in ("pass", "mismatch")]
    by_backend = grouped(measured, by=lambda result: result.label)
    return [_histogram(label, results, report.threshold) for label, results in by_backend.items()]


def _histogram(label: str, results: list[Result], threshold: float) -> _Histogram:
    ratios = [result.error_ratio or 0.0 for result in results]
    passes = [result.error_ratio or 0.0 for result in results if result.status == "pass"]
    counts = Counter((min(int(_position(r) * _BARS / 100), _BARS - 1), r > threshold) for r in ratios)
    tallest = max(counts.values())
    bars = [(100 * bar / _BARS, 100 * math.sqrt(n / tallest), n, over) for (bar, over), n in sorted(counts.items())]
    median = statistics.median(passes) if passes else None
    return _Histogram(label, bars, median, max(passes, default=None), sum(ratio > threshold for ratio in ratios))
