"""A command's time, and the peak memory of all its processes together."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = str(Path(sys.executable).with_name("tensorparity"))


class Measure(NamedTuple):
    seconds: float
    megabytes: float  # resident, summed, so that shared libraries count several times
    output: str
    own_megabytes: float  # of the first process alone


def measure(command: list, folder: Path, statuses: tuple[int, ...] = (0,)) -> Measure:
    with tempfile.TemporaryFile("w+") as log:
        began, peak, own = time.perf_counter(), 0, 0
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while True:
            with contextlib.suppress(psutil.Error):
                resident = [member.memory_info().rss for member in [process, *process.children(True)]]
                peak, own = max(peak, sum(resident)), max(own, resident[0])
            with contextlib.suppress(psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
        seconds = time.perf_counter() - began
        log.seek(0)
        output = log.read()
    if status not in statuses:
        sys.exit(f"{' '.join(command)} exited with {status}:\n{output[-4000:]}")
    return Measure(seconds, peak / 1e6, output, own / 1e6)
