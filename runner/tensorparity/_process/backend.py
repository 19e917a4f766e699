"""One backend on one device, in its own interpreter, over execnet."""

import os
import shlex
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import execnet
import msgspec

from tensorparity._process import sources
from tensorparity._process.answer import Answer, Died
from tensorparity._process.guarded import ONE_THREAD, Guard
from tensorparity._process.remote import wire
from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import Origin
from tensorparity_specs import Spec
from tensorparity_specs._dtypes import numpy_dtype
from tensorparity_specs._evaluation import SINGLE, Outputs, differentiable
from tensorparity_specs._spec import Arguments
from tensorparity_specs._suite import Instance

_REMOTE = Path(__file__).parent / "remote"
_REMOTE_PACKAGE = "_tensorparity_remote"
_PORT_MODULE = "_tensorparity_port"  # not its own name, which may be its framework's
STARTUP_SECONDS = 180.0

# Takes the working folder off the path, moves the guard's pipes into place, and runs execnet's own first line.
_SHIM = """import sys
sys.path[:] = [entry for entry in sys.path if entry]
import os
os.dup2(3, 0); os.dup2(4, 1); os.close(3); os.close(4)
line = sys.argv.pop(); del sys.argv[1:]
exec(line)"""


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    """All that it takes to start a backend."""

    name: str
    python: str
    origin: Origin
    module: str
    port: str | None = None

    def sources(self) -> tuple[str, sources.Sources]:
        """The module to import, and the files that it needs."""
        if self.port:
            return _PORT_MODULE, sources.of_file(_PORT_MODULE, self.port)
        return self.module, sources.of_module(self.module)


class Hello(msgspec.Struct, frozen=True):
    """What a backend says about itself once it is imported."""

    python: str
    versions: dict[str, str]
    devices: list[str]
    functions: list[str]
    defined: list[str]  # the functions written in the module itself
    native_ops: dict[str, str] | None
    dtypes: dict[str, list[str]]  # by spec


class StartupError(Exception):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class BackendProcess:
    def __init__(self, launch: Launch, device: str, specs: Mapping[str, Spec], timeout: float) -> None:
        """Raises StartupError."""
        self.calls = 0
        self.alive = True
        self._timeout = timeout
        self._guard = Guard()
        self._group = execnet.Group(execmodel="main_thread_only")
        try:
            self.hello = self._start(launch, device, specs)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._guard.terminate()
        self._group.terminate()
        self._guard.remove()

    def lacks(self, instance: Instance) -> str | None:
        """Why the backend cannot run a case, where that is known without calling it."""
        name = instance.spec.name
        if name not in self.hello.dtypes:
            return f"no function named {name}"
        if instance.dtype not in self.hello.dtypes[name]:
            return f"no {instance.dtype} for {name}"
        if instance.case.kind == "gradient" and "gradients" not in self.hello.functions:
            return "no function named gradients"
        return None

    def call(self, spec: Spec, arguments: Arguments, cotangents: Outputs | None = None) -> Answer:
        """Raises Died, after which the process is of no more use."""
        self.calls += 1
        self._guard.forget_output()
        request = {
            "spec": spec.name,
            "arguments": wire.encode(arguments),
            "wrt": differentiable(spec, arguments) if cotangents else [],
            "cotangents": wire.encode(cotangents and cotangents.get(SINGLE, cotangents)),
            "single": SINGLE,
            "timeout": self._timeout,
        }
        with self._watched(self._timeout):
            self._channel.send(request)
            reply = self._channel.receive()
        outputs = wire.decode(
            reply.pop("outputs", {}), lambda array, dtype: array.astype(numpy_dtype(dtype), copy=False)
        )
        return Answer(outputs=outputs, **reply)

    def _start(self, launch: Launch, device: str, specs: Mapping[str, Spec]) -> Hello:
        try:
            module, files = launch.sources()
        except OSError as error:
            raise StartupError(f"Cannot read the backend: {error}. Check the path, or reinstall its plugin.") from error
        variables = [f"{name}={value}" for name, value in ONE_THREAD.items() if name not in os.environ]
        if launch.origin == "managed":  # the host's packages are for another Python
            variables = ["-u", "PYTHONPATH", "-u", "PYTHONHOME", *variables]
        address = execnet.XSpec("popen")
        # Through sh, or env would take a path with "=" in it for an assignment.
        guarded = self._guard.command("gateway", [launch.python, "-u", "-c", _SHIM])
        address.python = shlex.join(["env", *variables, "sh", "-c", 'exec "$@"', "sh", *guarded])
        request = {
            "sources": {**files, **sources.of_package(_REMOTE_PACKAGE, _REMOTE)},
            "server": f"{_REMOTE_PACKAGE}.server",
            "module": module,
            "port": launch.port,
            "device": device,
            "dtypes": {name: dtypes_of(spec) for name, spec in specs.items()},
        }
        try:
            with self._watched(
                max(float(os.environ.get("TENSORPARITY_STARTUP_TIMEOUT", STARTUP_SECONDS)), self._timeout)
            ):
                self._channel = self._group.makegateway(address).remote_exec((_REMOTE / "bootstrap.py").read_text())
                self._channel.send(request)
                reply = self._channel.receive()
        except Died as death:
            last = f" Its last output: {death.log.splitlines()[-1]}" if death.log else ""
            raise StartupError(
                f"While starting in {launch.python}, {death}.{last}\n"
                "Check that this is Python 3.9 or later, and that the backend imports there.",
                death.log,
            ) from None
        if "error" in reply:
            raise StartupError(_explain(launch, reply), reply["traceback"])
        return msgspec.convert(reply, Hello)

    @contextmanager
    def _watched(self, seconds: float) -> Iterator[None]:
        """Enforces the limit from outside, because sending to a stuck process blocks as well as receiving."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self._guard.terminate()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (EOFError, OSError, execnet.RemoteError) as error:
            raise self._death(expired.is_set(), seconds, error) from None
        finally:
            timer.cancel()
        if expired.is_set():
            raise self._death(True, seconds, None)

    def _death(self, expired: bool, seconds: float, error: Exception | None) -> Died:
        self.alive = False
        deadline = time.monotonic() + 2
        while self._guard.status is None and time.monotonic() < deadline:
            time.sleep(0.005)
        status, log = self._guard.status, self._guard.output()
        if expired:
            return Died("timeout", f"the process gave no answer in {seconds:g} s and was killed", log)
        if status is None:
            return Died("crash", f"the connection to the process broke ({error})", log)
        if status < 0:
            return Died("crash", f"the process was killed by {_signal_name(-status)}", log)
        return Died("crash", f"the process exited with status {status}", log)


def check_timeout(seconds: float) -> None:
    if not 0 < seconds < 1e6:
        raise UsageError(f"--timeout must be above 0 and below a million seconds, not {seconds:g}.")


def dtypes_of(spec: Spec) -> list[str]:
    return sorted({dtype for case in spec.cases for dtype in case.dtypes} | set(spec.space_dtypes))


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _explain(launch: Launch, failure: dict[str, Any]) -> str:
    if failure["missing"]:
        return (
            f"{launch.python} has no module {failure['missing']!r}. "
            f"Install it there, or name another interpreter with --python {launch.name}=PATH."
        )
    where = f" ({failure['where']})" if failure["where"] else ""
    rebuild = f"Rebuild its environment: `tensorparity env remove {launch.name}`, then run again."
    step = rebuild if launch.origin == "managed" else "Fix that and run again."
    return f"Loading {launch.port or launch.module} failed with {failure['error']}{where}. {step}"
