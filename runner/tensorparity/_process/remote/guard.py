"""Runs a command and makes sure that nothing it started outlives it, or us.

    guard.py FOLDER MODE COMMAND...

Everything is killed when the command ends, when stdin hangs up, or on SIGTERM. Never send the guard SIGKILL.
FOLDER gets `pid` (ours), `log` (the command's output) and `status` (its exit status, negative for a signal).
In mode "gateway" our stdin and stdout reach the command as descriptors 3 and 4, out of reach of a wrapper's banner.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys


def main(folder: str, mode: str, *command: str) -> None:
    os.setsid()  # Ctrl-C goes to the runner alone, which then ends things in order
    wake, woken = (_high(descriptor) for descriptor in os.pipe())
    os.set_blocking(woken, False)
    signal.set_wakeup_fd(woken)
    for number in (signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    _write(folder, "pid", os.getpid())
    _adopt_orphans()

    child = os.fork()
    if child == 0:
        _become(command, os.path.join(folder, "log"), mode == "gateway")

    events = select.poll()
    events.register(wake, select.POLLIN)
    events.register(0, select.POLLHUP)
    status = None
    while status is None:
        if 0 in dict(events.poll()) or signal.SIGTERM in os.read(wake, 256):
            break
        pid, waited = os.waitpid(child, os.WNOHANG)
        status = os.waitstatus_to_exitcode(waited) if pid else None
    _kill_descendants(child)
    _write(folder, "status", -signal.SIGKILL if status is None else status)


def _high(descriptor: int) -> int:
    """Moves a descriptor clear of 3 and 4."""
    moved = os.dup2(descriptor, descriptor + 10, inheritable=False)
    os.close(descriptor)
    return moved


def _become(command: tuple[str, ...], log: str, gateway: bool) -> None:
    try:
        os.setpgid(0, 0)
        if gateway:
            os.dup2(0, 3)
            os.dup2(1, 4)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.execvp(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _write(folder: str, name: str, number: int) -> None:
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


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else []):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
