"""Distances between backends, from the arrays in a run folder."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations

import numpy as np

from tensorparity_core import array_files
from tensorparity_core.array_files import Array, ArrayStore
from tensorparity_core.expected import Expectation, Expected, summarised, widen
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import Distance, Pair, Result

_Apart = tuple[float, float]  # in noise, and absolute


def measure(results: Iterable[Result], store: ArrayStore, seconds: float = math.inf) -> list[Pair]:
    """Compares value and gradient cases where two backends had the same inputs. Gives none if it runs out of time."""
    deadline = time.monotonic() + seconds
    answered = [r for r in results if r.kind in ("value", "gradient") and r.outputs and r.expected]

    found, failing = defaultdict(list), defaultdict(set)
    for answers in grouped(answered, by=lambda result: (result.case, result.inputs)).values():
        if time.monotonic() > deadline:
            return []
        for a, b, distance in _compare(sorted(answers, key=lambda result: result.key), store):
            modes = tuple(str(result.mode) if result.other_mode else "" for result in (a, b))
            key = a.spec, a.dtype, (a.backend, b.backend), (a.device, b.device), modes
            found[key].append((*distance, a.case))
            if a.failed or b.failed:
                failing[key].add(a.case)

    measured = []
    for key, distances in sorted(found.items()):
        spec, dtype, backends, devices, (first, second) = key
        whole = _farthest(distances)
        parts = [[one] for one in distances if one[2] in failing[key]]
        others = [one for one in distances if one[2] not in failing[key]]
        measured.append(
            Pair(
                spec=spec,
                dtype=dtype,
                backends=backends,
                devices=devices,
                cases=whole.cases,
                error_ratio=whole.error_ratio,
                max_abs_difference=whole.max_abs_difference,
                worst_case=whole.case,
                other_modes=(first, second),
                parts=[_farthest(part) for part in (*parts, others) if parts and part],
            )
        )
    return measured


def _farthest(distances: list[tuple[float, float, str]]) -> Distance:
    ratio, _, case = max(distances)
    return Distance(case, len(distances), _finite(ratio), _finite(max(difference for _, difference, _ in distances)))


def _compare(answers: list[Result], store: ArrayStore) -> Iterator[tuple[Result, Result, _Apart]]:
    expectation = cache(lambda name: store.read(name, Expectation.loads).outputs)
    load = cache(lambda name: {key: widen(array) for key, array in store.read(name, array_files.values).items()})

    @cache  # backends that agree to the bit are equally far from a third
    def between(expected: str, *names: str) -> _Apart | None:
        first, second = map(load, names)
        shared = first.keys() & second.keys() & expectation(expected).keys()
        distances = [_distance(expectation(expected)[name], first[name], second[name]) for name in shared]
        return (max(ratio for ratio, _ in distances), max(gap for _, gap in distances)) if distances else None

    for a, b in combinations(answers, 2):
        expected = str((a if b.device == "cpu" else b).expected)  # a GPU's noise is the larger
        if a.outputs == b.outputs:
            yield a, b, (0.0, 0.0)
        elif (
            a.status == b.status == "pass"
            and a.expected != b.expected
            and all(e.noise is None for e in expectation(expected).values())
        ):
            continue  # the spec allows several answers
        elif distance := between(expected, *sorted([str(a.outputs), str(b.outputs)])):
            yield a, b, distance


def _distance(expected: Expected, a: Array, b: Array) -> _Apart:
    if not a.shape == b.shape == expected.value.shape:
        return (0.0, 0.0) if np.array_equal(a, b) else (math.inf, math.inf)
    differs = (deviation := expected.deviation(a, b)) > 0
    difference = np.abs(np.subtract(a[differs], b[differs], dtype=np.float64)).max(initial=0.0)
    return summarised(deviation), math.inf if math.isnan(difference) else float(difference)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
