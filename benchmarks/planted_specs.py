"""Runs the bugs of a list in planted/, and prints each beside the causes that were named for it.

python benchmarks/planted_specs.py unseen|bugs [BUG]...
"""

import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

import tensorparity

FOLDER = Path(__file__).with_name("planted")


def judge(bug: dict, scratch: str) -> str:
    code = (FOLDER / "port.py").read_text()
    for old, new in bug["edits"]:
        code = code.replace(old, new)
    (port := Path(scratch, "port.py")).write_text(code)
    began = time.perf_counter()
    report = tensorparity.run(str(port), specs=[bug["spec"]], keyword="value and (float32 or int)")
    failed = [result for result in report.results if result.failed]
    causes = Counter(result.cause for result in failed if result.cause)
    print(f"{bug['name']}, {len(failed)} failures in {time.perf_counter() - began:.0f} s: {bug['what']}")
    for cause, count in causes.most_common():
        explanation = next(result.explanation for result in failed if result.cause == cause)
        print(f"    {cause} in {count}. {explanation.summary if explanation else ''}")
    if failed and not causes:
        print(f"    no cause. {' '.join(failed[0].clues)}")
    return "with a cause" if causes else "without a cause" if failed else "missed"


def main() -> None:
    totals: Counter = Counter()
    for bug in tomllib.loads((FOLDER / f"{sys.argv[1]}.toml").read_text())["bug"]:
        if bug["name"] in sys.argv[2:] or not sys.argv[2:]:
            with tempfile.TemporaryDirectory() as scratch:
                totals[judge(bug, scratch)] += 1
            sys.stdout.flush()
    print(dict(totals))


if __name__ == "__main__":
    main()
