"""How many planted bugs `compare` catches, places and names, and whether correct ports raise an alarm.

python benchmarks/planted_models.py bugs [PORT]...
python benchmarks/planted_models.py held-out [PORT]...
python benchmarks/planted_models.py rounded DTYPE PORT...
python benchmarks/planted_models.py alarms [PORT]...
python benchmarks/planted_models.py halves PORT...
"""

import runpy
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tensorparity

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "zoo" / "keeper.py"))
HALVES = ["float16", "bfloat16"]


def bugs(name: str, scratch: str, totals: Counter, dtypes: list[str] | None = None) -> None:
    port = (ZOO["PORTS"] | ZOO["HELD_OUT"])[name]
    planted = port["bugs"]
    report = tensorparity.compare(*ZOO["words"](name, planted, scratch), dtypes=dtypes)
    for (bug, layer), backend in zip(planted.items(), report.backends, strict=True):
        failed = [r for r in report.results if r.backend == backend.name and r.status == "mismatch"]
        found = failed[0].culprit.layer if failed and failed[0].culprit else None
        totals.update(planted=1, caught=bool(failed), placed=found == layer)
        print(f"{name}:{bug}: {'caught' if failed else 'MISSED'}, {'placed' if found == layer else f'put in {found}'}")
        for result in failed[:1]:
            totals.update(named=bool(result.cause))
            why = result.explanation.summary if result.explanation else " ".join(result.clues)
            print(f"    {result.cause or 'no cause'}: {why}")
        if "what" in port:
            print(f"    planted: {port['what'][bug]}")


def alarms(name: str, scratch: str, totals: Counter) -> None:
    """The port in float32, and the source against itself in half precision."""
    source, port = ZOO["words"](name, ["model"], scratch)
    results = []
    for inputs in _seeded_inputs(source, port, scratch, seeds=5):
        results += tensorparity.compare(source, port, inputs=inputs).results
        results += tensorparity.compare(source, inputs=inputs, dtypes=HALVES).results
    _count(name, results, totals)


def halves(name: str, scratch: str, totals: Counter) -> None:
    """The port in half precision. Unlike a model that is its own target, it is searched below the noise."""
    source, port = ZOO["words"](name, ["model"], scratch)
    results = []
    for inputs in _seeded_inputs(source, port, scratch, seeds=20):
        results += tensorparity.compare(source, port, inputs=inputs, dtypes=HALVES).results
    _count(name, results, totals)


def _seeded_inputs(source: str, port: str, scratch: str, seeds: int) -> Iterator[Path]:
    tensorparity.compare(source, port, out=Path(scratch, "first"))
    with np.load(Path(scratch, "first", "inputs.npz")) as archive:
        first = dict(archive)
    for seed in range(seeds):
        rng, inputs = np.random.default_rng(seed), Path(scratch, "inputs.npz")
        np.savez(inputs, **{key: _redrawn(key, array, rng) for key, array in first.items()})
        yield inputs


def _count(name: str, results: list, totals: Counter) -> None:
    worst: Counter = Counter()
    for result in results:
        totals[result.dtype, result.status] += 1
        worst[result.dtype] = max(worst[result.dtype], result.error_ratio or 0)
        if result.status != "pass":
            print(f"{name}, {result.case}: {result.status}: {result.message} {result.cause or ''}")
    print(f"{name}: largest error ratios {', '.join(f'{dtype} {ratio:.1f}' for dtype, ratio in worst.items())}")


def _redrawn(name: str, array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if "mask" in name or "length" in name:
        return array
    if array.dtype.kind == "f":
        return rng.normal(array.mean(), array.std(), array.shape).astype(array.dtype)
    return rng.integers(array.min(), array.max() + 1, array.shape).astype(array.dtype)


def main() -> None:
    kind, *names = sys.argv[1:]
    measure, totals = {"alarms": alarms, "halves": halves}.get(kind, bugs), Counter()
    if kind == "rounded":
        measure = partial(bugs, dtypes=[names.pop(0)])
    for name in names or ZOO["HELD_OUT" if kind == "held-out" else "PORTS"]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, scratch, totals)
        sys.stdout.flush()
    print(dict(totals))


if __name__ == "__main__":
    main()
