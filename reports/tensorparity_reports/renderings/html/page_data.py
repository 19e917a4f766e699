"""What the page's script works from: every result as a short row, and as much detail as the page has room for."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

import msgspec

from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError
from tensorparity_core.text import printable, ratio_text
from tensorparity_reports.renderings import commands
from tensorparity_reports.renderings.html.differences import differences
from tensorparity_reports.renderings.html.templating import encoded
from tensorparity_reports.renderings.overview import Overview
from tensorparity_reports.results.groups import Group
from tensorparity_reports.results.model import Distance, Pair, Report, Result

_MOST_BYTES, _LEAST_ROOM = 6_000_000, 1_000_000  # all of the data; the details, however many rows there are
_MOST_DRAWINGS, _DRAWING_BYTES = 1_000, 1_500_000
_LOG_TAIL = 6_000


class _Texts:
    """Each distinct text once, known by its number. Number 0 is the empty text."""

    def __init__(self) -> None:
        self.numbers = {"": 0}
        self.size = 0

    def add(self, text: str | None) -> int:
        text = text or ""
        if text not in self.numbers:
            self.numbers[text] = len(self.numbers)
            self.size += len(encoded(printable(text))) + 1
        return self.numbers[text]


def page_data(report: Report, view: Overview, store: ArrayStore, what_a_ratio_is: str) -> str:
    """JSON that is safe inside a script element."""
    texts, groups = _Texts(), view.groups
    problems = [problem for target in view.targets for problem in target.problems]
    compared = {case.result.key: case for target in view.targets for case in target.cases}
    backends = {backend.key: number for number, backend in enumerate(report.backends)}
    group_of = {result.key: number for number, group in enumerate(groups, 1) for result in group.results}
    cases: dict[str, int] = {}
    paths: dict[tuple[str | None, str | None, str | None], int] = {}
    case_rows, rows = [], {}
    for r in report.results:
        if r.case not in cases:
            cases[r.case] = len(cases)
            case_rows.append([printable(r.case), *map(texts.add, (r.spec, r.dtype, " ".join([r.kind, *r.tags])))])
        note = texts.add(r.cause or " or ".join(r.suspects) or r.convention)
        ratio = None if r.key in compared and r.error_ratio is None else _ratio(r)
        state = [texts.add(r.status), int(r.known and r.failed), ratio, note, group_of.get(r.key, 0)]
        path = paths.setdefault((r.route, r.kernels, r.output_device), len(paths))
        rows[r.key] = [cases[r.case], backends[r.key[:2]], *state, path]

    folder, known = store.folder.parent, {r.key for r in report.results if r.known and r.failed}
    data: dict[str, Any] = {
        "threshold": report.threshold,
        "ratio": what_a_ratio_is,
        "backends": [printable(backend.label) for backend in report.backends],
        "groups": [
            [texts.add(g.title), texts.add(g.summary if g.fix or g.known else ""), texts.add(g.fix)] for g in groups
        ],
        "pairs": [_pair_row(pair, backends, known, texts) for pair in report.pairs if not view.only_models],
        "paths": [
            [texts.add(route), texts.add(device), [texts.add(name) for name in report.kernels.get(kernels or "", [])]]
            for route, kernels, device in paths
        ],
        "cases": case_rows,
        "results": list(rows.values()),
        "drawings": [],
    }

    # A row goes on: message, log, rerun command, explain command, drawing. The failures are served first.
    room = max(_MOST_BYTES - len(encoded(data)), _LEAST_ROOM)
    drawings: dict[tuple[object, ...], int] = {}
    drawn = 0
    for r in _by_importance(report, [*groups, *(problem.group for problem in problems)]):
        if texts.size + drawn >= room:
            break
        extra = [texts.add("\n".join([r.message, *r.clues])[:2_000])]
        if r.failed:
            # Commands are stored once for each backend, with a marker where the script puts the case's id.
            general = msgspec.structs.replace(r, case="%CASE%")
            backend = report.backends[backends[r.key[:2]]]
            rerun = commands.rerun(general, backend, report, folder)
            explain = commands.explain(general, backend, folder) if r.status != "not_run" else None
            extra += map(texts.add, (r.log[-_LOG_TAIL:], rerun, explain))
        if r.failed and r.expected and r.outputs and not (r.key in compared and compared[r.key].has_fewer_bits):
            key = r.expected, r.outputs
            if key not in drawings and len(drawings) < _MOST_DRAWINGS and drawn < _DRAWING_BYTES:
                data["drawings"].append(_drawing(r, store, report.threshold))
                drawings[key] = len(data["drawings"])
                drawn += len(encoded(data["drawings"][-1]))
            extra.append(drawings.get(key, -1))
        rows[r.key] += extra
        room -= len(encoded(extra))
    return encoded({**data, "texts": list(map(printable, texts.numbers))})


def _ratio(result: Result) -> float | None:
    """-1 stands for infinite, which JSON lacks. None means that nothing was measured."""
    if result.error_ratio is None:
        return -1 if result.status == "mismatch" and result.symptom != "accepted" else None
    return float(ratio_text(result.error_ratio).replace(",", ""))


def _pair_row(
    pair: Pair, backends: dict[tuple[str, str], int], known: set[tuple[str, str, str]], texts: _Texts
) -> list[object]:
    """It ends with the farthest case, and that without known findings: 1 if it is the same, 0 if none is left."""
    everything = [pair.error_ratio, pair.max_abs_difference, pair.cases, printable(pair.worst_case)]
    parts = pair.parts or [Distance(pair.worst_case, pair.cases, pair.error_ratio, pair.max_abs_difference)]
    left = [part for part in parts if not any((*key, part.case) in known for key in pair.keys)]
    unknown: object = int(bool(left))
    if left and len(left) < len(parts):
        worst = max(left, key=lambda part: _or_infinite(part.error_ratio))
        difference = max((part.max_abs_difference for part in left), key=_or_infinite)
        unknown = [worst.error_ratio, difference, sum(part.cases for part in left), printable(worst.case)]
    sides = sorted(backends[key] for key in pair.keys)
    return [texts.add(pair.spec), texts.add(pair.dtype), *sides, everything, unknown]


def _or_infinite(distance: float | None) -> float:
    return math.inf if distance is None else distance


def _by_importance(report: Report, groups: Sequence[Group]) -> Iterator[Result]:
    """One failure from each group in turn, so that a large group cannot crowd out a small one."""
    failures = [result for result in chain(*zip_longest(*(group.results for group in groups))) if result]
    grouped = {result.key for result in failures}
    yield from failures
    yield from (result for result in report.results if result.message and result.key not in grouped)


def _drawing(result: Result, store: ArrayStore, threshold: float) -> dict[str, Any]:
    try:
        return differences(result, store, threshold)
    except UsageError as error:  # the rest of the page is still worth having
        return {"problem": printable(str(error))}
