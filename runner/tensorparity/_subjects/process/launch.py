"""The command that starts a backend's interpreter under a guard, here or behind ssh."""

import contextlib
import hashlib
import os
import shlex
from pathlib import Path

import msgspec

from tensorparity._subjects.process.guarded import ONE_THREAD, SCRIPT, Guard
from tensorparity._subjects.process.sources import Sources, beside, of_file, of_module
from tensorparity_core.cache import cache_folder
from tensorparity_reports.results.model import Origin

_PORT_MODULE = "_tensorparity_port"  # not its own name, which may be its framework's

# Takes the working folder off the path, moves the guard's pipes into place, and starts execnet as execnet would.
_SHIM = """import sys
sys.path[:] = [entry for entry in sys.path if entry]
import os
os.dup2(3, 0); os.dup2(4, 1); os.close(3); os.close(4)
exec(eval(sys.stdin.readline()))"""

# No prompts, which nobody would see, and a silent line counts as dropped after 30 seconds. The user's options win.
_SSH_OPTIONS = ["-T", "-oBatchMode=yes", "-oServerAliveInterval=10", "-oServerAliveCountMax=3", "-oConnectTimeout=30"]


class ModelFile(msgspec.Struct, frozen=True, kw_only=True):
    """A whole model, which a process serves in place of a backend's specs."""

    path: str
    function: str = ""  # in a .py file, the one that returns the model
    loader: str = ""  # for any other file or folder, the module that loads it
    loaders: dict[str, list[str]] = {}  # every loader's module, with the frameworks that it serves
    needs: list[str] = []  # the modules that its interpreter must have
    seed: int | None = None  # for its frameworks' generators, before it is built
    source: bool = False  # it is the trusted model, and no target
    has_modes: bool = False  # the user chose them, so that eager means uncompiled, and not "as it is"
    files: dict[str, str] = {}  # to send to another machine, by their paths there


class Launch(msgspec.Struct, frozen=True, kw_only=True):
    """All that it takes to start a backend."""

    name: str
    python: str
    origin: Origin
    module: str
    port: str | None = None
    env: dict[str, str] = {}
    ssh: list[str] = []  # options, then the host
    implementations: dict[str, str] = {}  # by spec, a module or a .py file from outside the backend
    witnesses: dict[str, str] = {}  # by framework, a file that sees it run compiled
    remove: str = ""  # the command that removes its managed environment
    model: ModelFile | None = None

    @property
    def where(self) -> str:
        return f"{self.ssh[-1]}:{self.python}" if self.ssh else self.python

    def sources(self) -> tuple[str, Sources]:
        """The module to import, and the files that it and the outside implementations need."""
        module = _PORT_MODULE if self.port else self.module
        files = of_file(module, self.port) if self.port else {} if self.model else of_module(module)
        for loader in self.model.loaders if self.model else ():
            files |= of_module(loader)
        for spec, source in self.implementations.items():
            # One that is missing fails when it is imported, which spares the backend's other specs.
            with contextlib.suppress(OSError):
                files |= of_file(self.added_modules()[spec], source) if source.endswith(".py") else of_module(source)
        return module, files

    def added_modules(self) -> dict[str, str]:
        """By spec, the name under which its outside implementation is imported."""
        return {
            spec: f"_tensorparity_implementation_{spec.replace('.', '_')}" if source.endswith(".py") else source
            for spec, source in self.implementations.items()
        }

    def own_files(self) -> list[str]:
        """The modules that are single files of the user's."""
        added = [module for spec, module in self.added_modules().items() if self.implementations[spec].endswith(".py")]
        return [_PORT_MODULE] if self.port else added

    def siblings(self) -> Sources:
        """The modules that a port, or an implementation that is a single file, imports from its own folder."""
        added = [
            source for source in self.implementations.values() if source.endswith(".py") and os.path.isfile(source)
        ]
        files = [self.port] if self.port else added
        return {name: source for file in files for name, source in beside(Path(file)).items()}

    def code_digest(self) -> str:
        """Changes with the backend's code, and is the same on every machine."""
        try:
            sources = {**self.sources()[1], **self.siblings()}
        except OSError:
            sources = {}
        code = sorted((name, content) for name, (_, content) in sources.items())
        return hashlib.sha256(repr(code).encode()).hexdigest()[:12]

    def fingerprint(self) -> str:
        """Changes with the backend's code, interpreter or variables."""
        return hashlib.sha256(
            repr((msgspec.structs.replace(self, remove=""), self.code_digest())).encode()
        ).hexdigest()[:32]

    def command(self, guard: Guard) -> list[str]:
        """Arguments that are appended to it, as execnet's are, have no effect."""
        threads = {name: value for name, value in ONE_THREAD.items() if self.ssh or name not in os.environ}
        threads = {} if self.model else threads  # a model is alone on its machine, or has its own
        # The host's packages are for another Python.
        cleared = ["-u", "PYTHONPATH", "-u", "PYTHONHOME"] if self.origin == "managed" else []
        here = {} if self.ssh else {"TENSORPARITY_CACHE": str(cache_folder())}  # where compiled code is kept
        here |= {} if self.ssh or cleared else users_path()
        env = ["env", *cleared, *(f"{name}={value}" for name, value in {**threads, **here, **self.env}.items())]
        if not self.ssh:
            # Through sh, or env would take a path with "=" in it for an assignment.
            return _sealed(guard.command("gateway", [*env, *_sealed([self.python, "-u", "-c", _SHIM])]))
        python = '"$HOME"/' + shlex.quote(self.python[2:]) if self.python.startswith("~/") else shlex.quote(self.python)
        inner = f"{python} -u -c {shlex.quote(_SHIM)}"
        mode = "visit" if self.model else "gateway"
        remote = f"exec {shlex.join(env)} {python} -I -S -c {shlex.quote(SCRIPT.read_text())} '' {mode} {inner}"
        *options, host = self.ssh
        return _sealed(guard.command("relay", ["ssh", *options, *_SSH_OPTIONS, host, remote]))


def users_path() -> dict[str, str]:
    """The PYTHONPATH that a bundle has set aside, because it is meant for the backends."""
    path = os.environ.get("TENSORPARITY_BACKEND_PYTHONPATH")
    return {"PYTHONPATH": path} if path else {}


def _sealed(command: list[str]) -> list[str]:
    return ["sh", "-c", f"exec {shlex.join(command)}", "sh"]
