"""How many planted bugs `compare` catches, places and names, and whether correct ports raise an alarm.

python benchmarks/planted_models.py bugs [PORT]...
python benchmarks/planted_models.py held-out [PORT]...
python benchmarks/planted_models.py alarms [PORT]...
"""

import runpy
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import tensorparity

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "zoo" / "keeper.py"))
SEEDS = 5


def bugs(name: str, scratch: str, totals: Counter) -> None:
    port = (ZOO["PORTS"] | ZOO["HELD_OUT"])[name]
    planted = port["bugs"]
    report = tensorparity.compare(*ZOO["words"](name, planted, scratch))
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
    """The port in float32, and the source against itself in half precision, on inputs that each seed draws anew."""
    source, port = ZOO["words"](name, ["model"], scratch)
    tensorparity.compare(source, port, out=Path(scratch, "first"))
    with np.load(Path(scratch, "first", "inputs.npz")) as archive:
        first = dict(archive)
    worst: Counter = Counter()
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        inputs = Path(scratch, "inputs.npz")
        np.savez(inputs, **{key: _redrawn(key, array, rng) for key, array in first.items()})
        halves = tensorparity.compare(source, inputs=inputs, dtypes=["float16", "bfloat16"])
        for result in [*tensorparity.compare(source, port, inputs=inputs).results, *halves.results]:
            totals[result.dtype, result.status] += 1
            worst[result.dtype] = max(worst[result.dtype], result.error_ratio or 0)
            if result.status != "pass":
                print(f"{name}, seed {seed}, {result.case}: {result.status}: {result.message}")
    print(f"{name}: largest error ratios {', '.join(f'{dtype} {ratio:.1f}' for dtype, ratio in worst.items())}")


def _redrawn(name: str, array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if "mask" in name or "length" in name:
        return array
    if array.dtype.kind == "f":
        return rng.normal(array.mean(), array.std(), array.shape).astype(array.dtype)
    return rng.integers(array.min(), array.max() + 1, array.shape).astype(array.dtype)


def main() -> None:
    measure, totals = {"bugs": bugs, "held-out": bugs, "alarms": alarms}[sys.argv[1]], Counter()
    for name in sys.argv[2:] or ZOO["HELD_OUT" if sys.argv[1] == "held-out" else "PORTS"]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, scratch, totals)
        sys.stdout.flush()
    print(dict(totals))


if __name__ == "__main__":
    main()
