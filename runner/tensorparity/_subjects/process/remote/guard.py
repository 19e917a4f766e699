"""Runs a command and makes sure that nothing it started outlives it, or us.

    guard.py FOLDER MODE COMMAND...

Everything is killed when the command ends, when stdin hangs up, or on SIGTERM. Never send the guard SIGKILL.
FOLDER gets `pid` (ours), `log` (the command's output) and `status` (its exit status, negative for a signal).
Behind ssh FOLDER is empty, and the output and then the status go to stderr.

MODE says what the command gets of our stdin and stdout: "plain", nothing; "relay", both as they are; "gateway", both as
descriptors 3 and 4, out of reach of a wrapper's banner. "visit" is a gateway with a temporary folder, which is
removed however the command ends.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import sys

STATUS_LINE = "tensorparity-guard-status "
_LARGEST_LOG = 2**24  # bytes; only its end is ever read, and a flood must not fill the disk


def main(folder: str, mode: str, *command: str) -> None:
    with contextlib.suppress(PermissionError):  # sshd has done it already
        os.setsid()  # Ctrl-C goes to the runner alone, which then ends things in order
    wake, woken = (_high(descriptor) for descriptor in os.pipe())
    os.set_blocking(woken, False)
    signal.set_wakeup_fd(woken)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    _write(folder, "pid", os.getpid())
    _adopt_orphans()
    if mode != "plain":
        _widen_pipes()

    log = _high(os.open(os.path.join(folder, "log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)) if folder else 2
    child = os.fork()
    if child == 0:
        _become(command, log, mode)

    events = select.poll()
    events.register(wake, select.POLLIN)
    events.register(0, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
    status = None
    while status is None:
        ready = dict(events.poll(200))
        if 0 in ready or (wake in ready and signal.SIGTERM in os.read(wake, 256)):
            break
        if folder and os.fstat(log).st_size > _LARGEST_LOG:
            os.ftruncate(log, 0)
        pid, waited = os.waitpid(child, os.WNOHANG)
        status = os.waitstatus_to_exitcode(waited) if pid else None
    _kill_descendants(child)
    _write(folder, "status", -signal.SIGKILL if status is None else status)
    if not folder and status is not None:
        print(f"\n{STATUS_LINE}{status}", file=sys.stderr)


def _high(descriptor: int) -> int:
    """Moves a descriptor clear of 3 and 4."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10)
    os.close(descriptor)
    return moved


def _become(command: tuple[str, ...], log: int, mode: str) -> None:
    try:
        os.setpgid(0, 0)
        os.dup2(log, 2)
        if mode in ("gateway", "visit"):
            os.dup2(0, 3)
            os.dup2(1, 4)
        if mode != "relay":
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _write(folder: str, name: str, number: int) -> None:
    if folder:
        with contextlib.suppress(OSError), open(os.path.join(folder, name), "w") as file:
            file.write(str(number))


def _kill_descendants(child: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(child, signal.SIGKILL)
    # Each death hands that process's children to us, until there are none.
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in _children():
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()


# The rest is what only Linux offers. Elsewhere, a descendant that leaves the process group escapes.


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER


def _widen_pipes() -> None:
    """A message that fits is sent in one go. Otherwise the two sides wake each other for every 64 kB."""
    for descriptor in (0, 1) if sys.platform == "linux" else ():
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, 1031, 2**18)  # F_SETPIPE_SZ


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else []):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _visit(*arguments: str) -> None:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="tensorparity-") as folder:
        os.environ["TENSORPARITY_VISIT"] = folder
        main(*arguments)


if __name__ == "__main__":
    (_visit if sys.argv[2] == "visit" else main)(*sys.argv[1:])
