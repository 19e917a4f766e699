"""One backend in one variant, in its own interpreter, over execnet."""

import math
import os
import re
import shlex
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import execnet
import msgspec

from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process import sources
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.guarded import Guard
from tensorparity._subjects.process.hello import OPTIONAL_FUNCTIONS, Hello
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.process.remote import wire
from tensorparity._subjects.process.remote.guard import STATUS_LINE
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity._subjects.process.watchdog import Watchdog
from tensorparity._subjects.variant import Variant
from tensorparity_core.errors import UsageError
from tensorparity_core.text import one_line
from tensorparity_specs import Spec

_REMOTE = Path(__file__).parent / "remote"
_REMOTE_PACKAGE = "_tensorparity_remote"
_WITNESS = "_tensorparity_witness_"
STARTUP_SECONDS = 180.0
_PIECE = 2**23  # bytes of a file
# In faulthandler's dump: execnet's frames and the server's, and the list of extension modules.
_OUR_FRAMES = re.compile(
    r'^(  File "(<string>|<remote exec>|.*/process/remote/.*)", line .*|Extension modules: .*)\n?', re.M
)


class StartupError(Exception):
    def __init__(self, message: str, log: str = "", unavailable: bool = False) -> None:
        super().__init__(message)
        self.log = log
        self.unavailable = unavailable  # the backend says that this machine lacks something


class BackendProcess(RunningSubject):
    def __init__(self, launch: Launch, variant: Variant, specs: Mapping[str, Spec], timeout: float) -> None:
        """Raises StartupError."""
        super().__init__(variant)
        self._timeout = timeout
        self._compiles = variant.must_compile  # or it turns out to, unasked
        self._remote = bool(launch.ssh)
        self._guard = Guard()
        self._watchdog = Watchdog(self._guard.terminate)
        self._group = execnet.Group(execmodel="main_thread_only")
        began = time.monotonic()
        try:
            self.hello = self._start(launch, variant, specs)
        except BaseException:
            self.close()
            raise
        self.startup_seconds = time.monotonic() - began

    def close(self) -> None:
        """Safe from any thread. A call that is under way raises Died."""
        self._watchdog.close()
        self._guard.terminate()
        self._group.terminate()
        self._guard.remove()

    def _forget_output(self) -> None:
        self._guard.forget_output()

    def ask(self, **request: Any) -> dict[str, Any]:
        began, more = time.monotonic(), self._variant.compile_timeout
        compiles = self._compiles or bool(request.get("compiled"))
        limits = {"timeout": self._timeout + compiles * more, "compile_timeout": (not compiles) * more}
        try:
            with self._watched(limits["timeout"], "--timeout"):
                self._channel.send(wire.pack({**request, **limits}))
                if (message := self._channel.receive()) == wire.COMPILING:
                    self._compiles = True
                    self._watchdog.allow(self._timeout + more)
                    message = self._channel.receive()
                reply: dict[str, Any] = wire.unpack(message)
        except Died:
            self.seconds += time.monotonic() - began  # it can no longer say
            raise
        self.seconds += reply.pop("seconds")
        self.files = reply.pop("files", {}) | self.files
        return reply

    def _start(self, launch: Launch, variant: Variant, specs: Mapping[str, Spec]) -> Hello:
        try:
            module, files = launch.sources()
            siblings = launch.siblings() if launch.ssh or launch.implementations else {}
        except OSError as error:
            raise StartupError(f"Cannot read the backend: {error}. Check the path, or reinstall its plugin.") from error
        witnesses = {framework: f"{_WITNESS}{framework}" for framework in launch.witnesses}
        for framework, file in launch.witnesses.items():
            files |= sources.of_file(witnesses[framework], file)
        address = execnet.XSpec("popen")
        address.python = shlex.join(launch.command(self._guard))
        request = {
            "sources": {**files, **sources.of_package(_REMOTE_PACKAGE, _REMOTE)},
            "server": f"{_REMOTE_PACKAGE}.{'models.server:ModelServer' if launch.model else 'server:Server'}",
            "model": msgspec.to_builtins(launch.model),
            "module": module,
            "added": launch.added_modules(),
            "witnesses": witnesses,
            "port": None if launch.ssh else launch.port,
            "visits": bool(launch.ssh and launch.model),
            "siblings": siblings,
            "plain_folders": [name for name, (file, _) in siblings.items() if not os.path.exists(file)],
            "own_files": launch.own_files(),
            "frameworks": registry.frameworks(),
            "called": [*specs, *OPTIONAL_FUNCTIONS],
            "variant": msgspec.to_builtins(variant),
            "dtypes": {name: dtypes_of(spec) for name, spec in specs.items()},
        }
        try:
            with self._watched(max(_startup_seconds(), self._timeout), "TENSORPARITY_STARTUP_TIMEOUT"):
                self._channel = self._group.makegateway(address).remote_exec((_REMOTE / "bootstrap.py").read_text())
                self._channel.send(request)
                if launch.ssh and launch.model:
                    self._send_files(launch.model.files)
                reply = self._channel.receive()
        except AssertionError:  # all that execnet says when its handshake reads something else
            raise StartupError(
                f"{launch.where} wrote to stdout before Python started. Silence the login scripts for commands."
            ) from None
        except Died as death:
            last = f" Its last output: {death.log.splitlines()[-1]}" if death.log else ""
            login = f"`ssh {shlex.join(launch.ssh)}` logs in without a prompt, that " if launch.ssh else ""
            raise StartupError(
                f"While starting in {launch.where}, {death}.{last}\n"
                f"Check that {login}this is Python 3.9 or later, and that the backend imports there.",
                death.log,
            ) from None
        if "unavailable" in reply:
            raise StartupError(reply["unavailable"], unavailable=True)
        if "error" in reply:
            raise StartupError(_explain(launch, reply), reply["traceback"])
        return msgspec.convert(reply, Hello)

    def _send_files(self, files: Mapping[str, str]) -> None:
        """The time limit starts anew with each piece."""
        for name, path in files.items():
            for start in range(0, os.path.getsize(path) or 1, _PIECE):
                with open(path, "rb") as file:
                    file.seek(start)
                    self._channel.send((name, file.read(_PIECE)))
                self._channel.receive()
                self._watchdog.allow(max(_startup_seconds(), self._timeout))
        self._channel.send(None)

    @contextmanager
    def _watched(self, seconds: float, setting: str) -> Iterator[None]:
        """`setting` is where the user changes this limit."""

        def slow() -> str:
            compiling = setting == "--timeout" and (self._compiles or seconds > self._timeout)
            waited = self._timeout + self._variant.compile_timeout if compiling else seconds
            flags = f"{setting} or --compile-timeout" if compiling else setting
            return f"the process gave no answer in {waited:g} s and was killed; if it is only slow, raise {flags}"

        self._watchdog.allow(seconds)
        try:
            yield
        except (EOFError, OSError, execnet.RemoteError) as error:
            self._watchdog.allow(math.inf)
            raise self._death(slow() if self._watchdog.expired else "", error) from None
        finally:
            self._watchdog.allow(math.inf)
        if self._watchdog.expired:
            raise self._death(slow(), None)

    def _death(self, timed_out: str, error: Exception | None) -> Died:
        """`timed_out` is the message, if the time ran out."""
        self.alive = False
        deadline = time.monotonic() + 2
        while self._guard.status is None and time.monotonic() < deadline:
            time.sleep(0.005)
        status, log = self._guard.status, _OUR_FRAMES.sub("", self._guard.output()).strip()
        if timed_out:
            return Died("timeout", timed_out, log)
        if self._remote:  # ssh's own status is 255 for a segfault and for a cut line alike
            output, found, reported = log.rpartition(STATUS_LINE)
            if found and reported.split():
                status, log = int(reported.split()[0]), output.strip()
            elif status is not None and (status == 255 or status < 0):
                return Died("crash", "the ssh connection failed", log, connection=True)
        if status is None:
            return Died("crash", f"the connection to the process broke ({error})", log)
        if status < 0:
            memory = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
            return Died("crash", f"the process was killed by {_signal_name(-status)}{memory}", log)
        return Died("crash", f"the process exited with status {status}", log)


def _startup_seconds() -> float:
    try:
        return float(os.environ.get("TENSORPARITY_STARTUP_TIMEOUT") or STARTUP_SECONDS)
    except ValueError as error:
        raise StartupError(f"TENSORPARITY_STARTUP_TIMEOUT must be a number of seconds: {error}.") from None


def check_timeout(seconds: float, flag: str = "--timeout") -> None:
    if not 0 < seconds < 1e6:
        raise UsageError(f"{flag} must be above 0 and below a million seconds, not {seconds:g}.")


def dtypes_of(spec: Spec) -> list[str]:
    return sorted({dtype for case in spec.cases for dtype in case.dtypes} | set(spec.space_dtypes))


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _explain(launch: Launch, failure: dict[str, Any]) -> str:
    if failure["missing"]:
        return (
            f"{launch.where} has no module {failure['missing']!r}. "
            f"Install it there, or name another interpreter with --python {launch.name}=PATH."
        )
    where = f" ({failure['where']})" if failure["where"] else ""
    if launch.model:
        step = "Fix that and run again." if launch.port else "Check that the file is whole, and saved as its name says."
        if launch.ssh and launch.port and failure["error"].startswith("FileNotFoundError"):
            step = f"Only files that its strings name go to {launch.ssh[-1]}. Name this one so, or by its path there."
        where = where if launch.port and "/tensorparity_" not in where else ""
        return f"Loading {launch.model.path} failed with {one_line(failure['error'], 600)}{where}. {step}"
    step = (
        f"Rebuild its environment: `{launch.remove}`, then run again." if launch.remove else "Fix that and run again."
    )
    if "attempted relative import" in failure["error"]:
        step = "A port is a single file: import the modules beside it by name, or start a package with new-plugin."
    return f"Loading {launch.port or launch.module} failed with {failure['error']}{where}. {step}"
