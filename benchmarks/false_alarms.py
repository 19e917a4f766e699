"""Runs correct backends over many seeds. Prints every unexpected result, and how close the passes came to failing.

python benchmarks/false_alarms.py [--seeds 20] [flags of `tensorparity run`, in place of the default backends]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

BACKENDS = [
    "numpy",
    "torch",
    "tensorflow",
    "paddle",
    "paddle-cells",
    "caffe2",
    Path(__file__).with_name("unusual_port.py"),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    options, flags = parser.parse_known_args()
    flags = flags or [word for backend in BACKENDS for word in ("-b", str(backend))]

    passes = defaultdict(list)
    alarms = 0
    for seed in range(options.first, options.first + options.seeds):
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "tensorparity", "run", "--seed", str(seed), "--out", out, *flags]
            done = subprocess.run(command, capture_output=True, text=True)
            results = json.loads(Path(out, "report.json").read_text())["results"]
        alarms += bool(done.returncode)
        print(f"seed {seed}: exit {done.returncode}", flush=True)
        for r in results:
            if r["status"] == "pass":
                passes[r["backend"]].append((r["error_ratio"] or 0.0, r["case"], seed))
            elif not r["known"] and r["status"] not in ("observed", "unsupported"):
                print(f"  {r['backend']} {r['case']}: {r['status']}, {r['message']}", flush=True)

    for backend, found in passes.items():
        worst = "; ".join(f"{ratio:.1f} {case} (seed {seed})" for ratio, case, seed in sorted(found)[:-4:-1])
        print(f"{backend}: {len(found):,} passes, the largest ratios {worst}")
    return int(alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
