"""How large report.html is with 50,000 results, and how fast it responds in Chromium.

    python benchmarks/large_report.py [--results N] [--failing SHARE]

A real run of a wrong port is multiplied over ten backends. Every failure has its own message and arrays, and every
error its own traceback, so the page cannot save space by sharing them. Exits 1 above 10 MB or 2 s.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from tensorparity_core import array_files
from tensorparity_reports.results import run_folder
from tensorparity_reports.results.model import Pair

BACKENDS = 10
PORT = """
from tensorparity_numpy import backend

def gru(lengths, **rest):
    return backend.gru(lengths=None, **rest)
"""


def build(scratch: Path, size: int, failing: float) -> Path:
    folder = scratch / "run"
    (scratch / "port.py").write_text(PORT)
    command = ["run", "-b", "port.py", "-s", "gru", "--dtype", "float32", "--out", folder.name]
    subprocess.run([sys.executable, "-m", "tensorparity", *command], cwd=scratch, capture_output=True)
    seed, store, rng = run_folder.load(folder), array_files.ArrayStore(folder), random.Random(0)
    passes, mismatches = ([r for r in seed.results if r.status == status] for status in ("pass", "mismatch"))

    results = []
    for number in range(size):
        result = rng.choice(mismatches if rng.random() < failing else passes)
        case, spec = number // BACKENDS, f"spec_{number // BACKENDS % 40}"
        result = replace(
            result,
            case=f"{spec}/bidirectional-ragged-example-{case}/float32",
            spec=spec,
            backend=f"backend-{number % BACKENDS}",
            error_ratio=(result.error_ratio or 1) * rng.uniform(0.5, 2),
        )
        if result.failed and number % 3:
            outputs = store.put(array_files.dumps(array_files.loads(store.get(result.outputs))[0], number))
            result = replace(result, message=f"{result.message} ({number})", outputs=outputs)
        elif result.failed:
            log = "".join(f'  File "port.py", line {rng.randrange(999)}, in call\n    step(x)\n' for _ in range(30))
            result = replace(result, status="error", cause=None, message=f"ValueError: {number}", log=log, outputs=None)
        results.append(result)

    names = [f"backend-{number}" for number in range(BACKENDS)]
    pairs = [
        _pair(spec, dtype, (a, b), results[0].case, rng)
        for spec in dict.fromkeys(result.spec for result in results)
        for dtype in ("float64", "float32", "float16", "bfloat16")
        for a in names
        for b in names
        if a < b
    ]
    began = time.perf_counter()
    backends = [replace(seed.backends[0], name=name) for name in names]
    run_folder.write(folder, replace(seed, backends=backends, results=results, pairs=pairs))
    print(
        f"{size:,} results, {sum(r.failed for r in results):,} failing; written in {time.perf_counter() - began:.1f} s"
    )
    return folder / "report.html"


def _pair(spec, dtype, backends, case, rng):
    distances = {"error_ratio": rng.expovariate(1), "max_abs_difference": rng.random(), "worst_case": case}
    return Pair(spec=spec, dtype=dtype, backends=backends, devices=("cpu", "cpu"), cases=30, **distances)


def measure(path: Path) -> float:
    """The slowest action's median over five visits, each in a new browser context."""
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("Install chromium.")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        visits = [dict(_visit(browser, path)) for _ in range(5)]
        browser.close()
    timings = {name: [visit[name] for visit in visits] for name in visits[0]}
    for name, seconds in timings.items():
        print(f"{name}: median {median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return max(map(median, timings.values()))


def _visit(browser, path):
    """Times each action until the browser has drawn its effect."""
    page = browser.new_page(offline=True)
    actions = {
        "open": (lambda: page.goto(path.as_uri()), "#rows tr"),
        "filter by text": (lambda: page.fill("[name=q]", "example-12"), "#rows tr:has-text('example-12')"),
        "filter by backend": (lambda: page.select_option("[name=backend]", "backend-3"), "#rows tr"),
        "open a case": (lambda: page.click("#rows a"), "dialog[open]"),
    }
    for name, (act, effect) in actions.items():
        began = time.perf_counter()
        act()
        page.wait_for_selector(effect)
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        yield name, time.perf_counter() - began
    page.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=int, default=50_000)
    parser.add_argument("--failing", type=float, default=0.1, help="the share of results that fail")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = build(Path(scratch), options.results, options.failing)
        megabytes = path.stat().st_size / 1e6
        print(f"report.html: {megabytes:.1f} MB")
        return int(measure(path) > 2 or megabytes > 10)


if __name__ == "__main__":
    sys.exit(main())
