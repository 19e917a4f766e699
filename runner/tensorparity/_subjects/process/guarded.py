"""The host's side of remote/guard.py."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

SCRIPT = Path(__file__).parent / "remote" / "guard.py"
_TAIL = 4000

# Processes already run side by side, one to a core.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Guard:
    """The files through which a guard is reached."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="tensorparity-", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        self._log = self._folder / "log"

    def command(self, mode: str, command: Sequence[str]) -> list[str]:
        return [sys.executable, "-I", "-S", str(SCRIPT), str(self._folder), mode, *command]

    def terminate(self) -> None:
        if self.status is None and (pid := self._number("pid")):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    @property
    def status(self) -> int | None:
        return self._number("status")

    def output(self) -> str:
        """The end of what the command has written."""
        try:
            with self._log.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
                return file.read(_TAIL).decode(errors="replace").strip()
        except OSError:
            return ""

    def forget_output(self) -> None:
        with contextlib.suppress(OSError):
            if os.stat(self._log).st_size:  # which is far quicker than truncating
                os.truncate(self._log, 0)

    def remove(self) -> None:
        self._scratch.cleanup()

    def _number(self, name: str) -> int | None:
        try:
            return int((self._folder / name).read_text())
        except (OSError, ValueError):
            return None


class GuardedCommand(Guard):
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        super().__init__()
        # Nothing is written to its stdin: the pipe is there to hang up when we die.
        self.process = subprocess.Popen(self.command("plain", command), env=variables, stdin=subprocess.PIPE)

    def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def wait(self) -> int:
        self.process.wait()
        return 1 if self.status is None else self.status


@contextlib.contextmanager
def guarded(command: Sequence[str], variables: Mapping[str, str]) -> Iterator[GuardedCommand]:
    """Runs a command that ends, with all its descendants, when the block or this process does."""
    running = GuardedCommand(command, variables)
    try:
        yield running
    finally:
        running.process.communicate()
        running.remove()
