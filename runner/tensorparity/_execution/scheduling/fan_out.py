"""Executes a plan: on pytest-xdist workers, or in this process when one worker is enough."""

import os
import shlex
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import msgspec

from tensorparity._execution.journal import Journal, Warned
from tensorparity._execution.planning.plan import Plan
from tensorparity._execution.scheduling.worker import Worker
from tensorparity._subjects.environments import machine
from tensorparity._subjects.process.guarded import ONE_THREAD, guarded
from tensorparity_specs import Spec

_MOST_BY_DEFAULT = 8  # each worker holds a framework in memory


def execute(plan: Plan, specs: Mapping[str, Spec], jobs: int | None) -> int:
    """Returns how many workers it took."""
    batches = sum(len(lane.batches) for lane in plan.lanes)
    if jobs is None:
        jobs = min(machine.cores(), _MOST_BY_DEFAULT, max(len(plan.lanes), batches // 4))
        jobs = min(jobs, plan.gpu_processes() or jobs)
    if min(jobs, batches) > 1:
        _with_xdist(plan, min(jobs, batches))
        return min(jobs, batches)
    with closing(Worker(plan, specs)) as worker:
        for number, lane in enumerate(plan.lanes):
            for batch in range(len(lane.batches)):
                worker.run(number, batch)
    return 1


def _with_xdist(plan: Plan, workers: int) -> None:
    """pytest runs in a process of its own, where none of the user's settings, conftest files or plugins reach it."""
    variables = {**ONE_THREAD, **{name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}}
    # -P keeps the working folder off the path. A spec string cannot hold every path, so sh reads ours from a variable.
    variables["TENSORPARITY_PYTHON"] = sys.executable
    python = shlex.join(["sh", "-c", 'exec "$TENSORPARITY_PYTHON" -P "$@"', "sh"])
    with tempfile.TemporaryDirectory(prefix="tensorparity-") as scratch:
        Path(scratch, "pytest.ini").write_text("[pytest]\n")
        Path(scratch, "plan.json").write_bytes(msgspec.json.encode(plan))
        command = [
            *(sys.executable, "-P", "-m", "pytest", f"{scratch}/plan.json", "-c", f"{scratch}/pytest.ini"),
            *(f"--rootdir={scratch}", f"--basetemp={scratch}/temporary", "--noconftest", "--disable-plugin-autoload"),
            *("-p", "xdist.plugin", "-p", "tensorparity._execution.scheduling.pytest_plugin", "-p", "no:cacheprovider"),
            *("--dist=load", f"--tx={workers}*popen//python={python}", f"--max-worker-restart={4 * workers}"),
            *("-q", "-x", "--tb=short", "--assert=plain", "--disable-warnings"),
        ]
        with guarded(command, variables) as pytest:
            if pytest.wait():
                Journal(Path(plan.folder)).append(Warned(f"A worker failed:\n{pytest.output()}"))
