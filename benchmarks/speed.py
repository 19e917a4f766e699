"""What the runner adds to the frameworks' own time. Run it on an idle machine, with the environments built.

python benchmarks/speed.py [default] [pytest] [cpu] [interrupt] [quick] [port] [failing] [help] [scale]
"""

import functools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import COMMAND, measure

DEFAULTS = ["numpy", "torch", "tensorflow", "paddle", "paddle-cells", "caffe2"]
PORT = Path(__file__).parents[1] / "plugins" / "tensorparity_numpy" / "recurrent.py"
GATE_ORDER = [("input_r, input_z,", "input_z, input_r,"), ("state_r, state_z,", "state_z, state_r,")]
RESET_FIRST = ("reset * state_n", "np.split((reset * h) @ w_hh.T + b_hh, 3, axis=1)[2]")
BUGS = {
    "A known mistake": GATE_ORDER,
    "Two mistakes": [*GATE_ORDER, RESET_FIRST],
    "A mistake that no search finds": [("update * h)", "update * np.roll(h, 1, axis=1))")],
}


def report(folder: Path) -> dict:
    return json.loads((folder / "tensorparity-report" / "report.json").read_text())


def default(folder: Path) -> float:
    measure([COMMAND, "run", "--device", "cpu"], folder)  # fills the cache
    runs = []
    for _ in range(3):
        seconds = measure([COMMAND, "run", "--device", "cpu"], folder).seconds
        found = report(folder)
        own = sum(b["startup_seconds"] for b in found["backends"]) + sum(r["seconds"] for r in found["results"])
        runs.append((seconds, own / found["workers"]))
    seconds, floor = sorted(runs)[1]
    print(f"default run: {seconds:.1f} s, {seconds / floor:.2f} times the floor of {floor:.1f} s (median of 3)")
    return seconds


def plain_pytest(folder: Path, ours: float) -> None:
    """The same cases, processes and judge, with a warm cache, as one pytest item each and without reports."""
    lines = [f"test_{name.replace('-', '_')} = conformance({name!r})" for name in DEFAULTS]
    (folder / "test_plain.py").write_text("\n".join(["from tensorparity.testing import conformance", *lines]))
    seconds = measure([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_plain.py"], folder).seconds
    print(f"plain pytest: {seconds:.1f} s, {seconds / ours:.2f} times ours")


def cpu(folder: Path) -> None:
    """With one worker the whole runner is one process, imports and reports included."""
    code = "import time, tensorparity; print(len(tensorparity.run(jobs=1, device='cpu').results), time.process_time())"
    variables = ["env", "OPENBLAS_NUM_THREADS=1"]
    done = subprocess.run([*variables, sys.executable, "-c", code], cwd=folder, capture_output=True, check=True)
    results, seconds = map(float, done.stdout.split())
    print(f"runner's CPU time: {1000 * seconds / results:.2f} ms for each of {results:,.0f} results")


def interrupt(folder: Path) -> None:
    """The folder holds a complete run, which an interrupted one must move aside."""
    command, journal = [COMMAND, "run", "--device", "cpu"], folder / "tensorparity-report" / "journal.jsonl"
    if not journal.exists():
        measure(command, folder)
    size, waits = journal.stat().st_size, []
    for share in (0.9, 0.5, 0.1):
        journal.unlink()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (journal.exists() and journal.stat().st_size > share * size):
                time.sleep(0.05)
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
            if process.wait() != 130:
                sys.exit(f"{command} exited with {process.returncode}")
        waits.append(f"{time.perf_counter() - began:.1f} s after {share:.0%} of the results")
    print(f"from Ctrl-C to exit: {', '.join(waits)}")


def median(command: list, folder: Path, runs: int = 7) -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - began

    once()
    return statistics.median(once() for _ in range(runs))


def port(folder: Path) -> None:
    (folder / "my_port.py").write_text(PORT.read_text())
    print(f"run -b my_port.py -s gru: {median([COMMAND, 'run', '-b', 'my_port.py', '-s', 'gru'], folder):.2f} s")


def quick(folder: Path) -> None:
    for name, flags in (("the default backends", []), ("numpy", ["-b", "numpy"])):
        seconds = median([COMMAND, "run", "--quick", "--device", "cpu", *flags], folder, runs=3)
        print(f"run --quick on {name}: {seconds:.1f} s for {len(report(folder)['results'])} results")


def failing(folder: Path) -> None:
    """Each port gets a seed of its own in an empty cache, so that its first run computes every reference."""

    def seconds(code: str, seed: int) -> float:
        (folder / "my_port.py").write_text(code)
        command = [COMMAND, "run", "-b", "my_port.py", "-s", "gru", "--seed", str(seed)]
        began = time.perf_counter()
        if subprocess.run(command, cwd=folder, capture_output=True, env=variables).returncode != int(code != right):
            sys.exit(f"{command} gave the wrong exit status")
        return time.perf_counter() - began

    right, variables = PORT.read_text(), {**os.environ, "TENSORPARITY_CACHE": str(folder)}
    for seed, (bug, edits) in enumerate(BUGS.items()):
        wrong = functools.reduce(lambda code, edit: code.replace(*edit), edits, right)
        cold, warm = seconds(right, 2 * seed), seconds(right, 2 * seed)
        first, again = seconds(wrong, 2 * seed + 1), seconds(wrong, 2 * seed + 1)
        causes = {result["cause"] for result in report(folder)["results"] if result["status"] == "mismatch"}
        print(f"{bug}, named {causes}:")
        print(f"    first run: {first:.1f} s, {first / cold:.1f} times the right port's {cold:.1f} s")
        print(f"    second run: {again:.1f} s, {again / warm:.1f} times the right port's {warm:.1f} s")


def usage(folder: Path) -> None:
    print(f"--help: {median([COMMAND, '--help'], folder):.2f} s")


def scale(folder: Path) -> None:
    """Generated cases make up the number, in the specs whose references are cheap enough to wait for."""
    runs = []
    for examples in (100, 1400):
        command = [COMMAND, "run", "-b", "numpy", "--family", "packing", "--family", "masking", "-j", "2"]
        command += ["--examples", str(examples), "-k", "not gradient and not bfloat16"]
        measure(command, folder)
        runs.append((measure(command, folder), len(report(folder)["results"])))
    (small, few), (large, many) = runs
    print(
        f"{many / few:.1f} times the cases ({few:,} and {many:,}): {large.seconds / small.seconds:.1f} times the time, "
        f"{large.megabytes / small.megabytes:.2f} times the memory ({small.megabytes:.0f} and {large.megabytes:.0f} MB)"
    )


def main() -> None:
    others = {"cpu": cpu, "interrupt": interrupt, "quick": quick, "port": port, "failing": failing}
    others |= {"help": usage, "scale": scale}
    wanted = sys.argv[1:] or ["default", "pytest", *others]
    with tempfile.TemporaryDirectory() as scratch:
        if {"default", "pytest"} & set(wanted):
            ours = default(Path(scratch))
        if "pytest" in wanted:
            plain_pytest(Path(scratch), ours)
        for name in (name for name in others if name in wanted):
            others[name](Path(scratch))


if __name__ == "__main__":
    main()
