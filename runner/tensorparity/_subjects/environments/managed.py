"""Environments that uv builds in the user's cache, from a plugin's pinned requirements."""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from packaging.markers import Marker

from tensorparity._subjects.environments import machine, pip_settings
from tensorparity._subjects.plugins.declarations import Build, Environment
from tensorparity._subjects.process.guarded import guarded
from tensorparity_core.cache import cache_folder
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed

Announce = Callable[[str], None]

_READY = "tensorparity-ready"  # written last, so a folder without it is an interrupted build
_PROGRESS_SECONDS = 15
_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\]")
_NO_COMPILER = (
    "{} is built from source, and no C++ compiler is on PATH. Install one: `apt install build-essential` on Debian or "
    "Ubuntu, `dnf install gcc-c++` on Fedora, or `xcode-select --install` on macOS."
)


class ManagedEnvironment:
    def __init__(self, declared: Environment) -> None:
        self.declared = declared
        self.builds = [
            build
            for build in declared.builds
            if (not build.gpu or machine.has_gpu()) and (not build.platforms or Marker(build.platforms).evaluate())
        ]
        version = declared.python or f"{sys.version_info.major}.{sys.version_info.minor}"
        pins = [version, *([*b.requirements, *b.uv_arguments, *b.companions] for b in self.builds)]
        self.folder = (
            cache_folder() / "envs" / f"{declared.name}-{hashlib.sha256(repr(pins).encode()).hexdigest()[:10]}"
        )
        self.python = self.folder / "bin" / "python"

    @property
    def ready(self) -> bool:
        return (self.folder / _READY).exists() and self.python.exists()

    @property
    def download(self) -> str:
        build = self.builds[0]
        return listed(build.requirements, 5) + (f" (about {build.download_mb:,} MB)" if build.download_mb else "")

    def build(self, check: Callable[[Path], None], announce: Announce) -> None:
        """Builds it unless it is ready. `check` raises UsageError when the interpreter that it gets does not work."""
        with _locked(self.folder, announce):
            if self.ready:
                return
            try:
                self._install(announce)
                check(self.python)
                (self.folder / _READY).touch()
            except BaseException:
                shutil.rmtree(self.folder, ignore_errors=True)
                raise

    def folders(self) -> list[Path]:
        """This environment's folder, and those left by other pins."""
        name = re.compile(rf"{re.escape(self.declared.name)}(@.+)?-[0-9a-f]{{10}}")
        return sorted(path for path in self.folder.parent.glob("*") if name.fullmatch(path.name))

    def remove(self, announce: Announce) -> None:
        for folder in self.folders():
            with _locked(folder, announce):
                (folder / _READY).unlink(missing_ok=True)
                shutil.rmtree(folder)
            announce(f"Removed {folder}")

    def _install(self, announce: Announce) -> None:
        base = sys.executable
        if version := self.declared.python:
            base = machine.find_python(version) or version
            if base == version:
                announce(f"Python {version} is not on PATH or in pyenv, so uv will fetch it (about 30 MB).")
        for build in self.builds:
            size = f", a download of about {build.download_mb:,} MB" if build.download_mb else ""
            announce(f"Installing {listed(build.requirements, 5)}{size}, into {self.folder}")
            shutil.rmtree(self.folder, ignore_errors=True)
            if failure := _uv(["venv", "--no-project", "--python", base, str(self.folder)], dict(os.environ)):
                raise UsageError(f"uv found no Python {version or base}:\n{failure}\nInstall it and put it on PATH.")
            if not (failure := self._pip_install(build, announce)):
                return
            if build.compiles and not shutil.which(os.environ.get("CXX", "c++").partition(" ")[0]):
                raise UsageError(_NO_COMPILER.format(build.requirements[0]))
        raise UsageError(f"The install failed:\n{failure}\nCheck the network and pip's index settings.")

    def _pip_install(self, build: Build, announce: Announce) -> str:
        arguments, variables = pip_settings.for_uv()
        command = [
            "pip",
            "install",
            "--python",
            str(self.python),
            "--compile-bytecode",
            *arguments,
            *build.uv_arguments,
        ]
        if build.compiles:
            announce(
                f"{build.requirements[0]} is compiled from source. That takes some minutes, and is done only once."
            )
        failure = _uv(
            [*command, *build.requirements], {**variables, **build.variables}, announce if build.compiles else None
        )
        return failure or (_uv([*command, "--no-deps", *build.companions], variables) if build.companions else "")


def _uv(arguments: list[str], variables: dict[str, str], progress: Announce | None = None) -> str:
    """Runs uv, away from the settings of the project in the working folder. Returns its complaint, if it fails."""
    from uv import find_uv_bin  # which a bundle lacks

    command = [
        find_uv_bin(),
        "--verbose" if progress else "--quiet",
        "--color",
        "never",
        "--project",
        str(cache_folder()),
        *arguments,
    ]
    with guarded(command, variables) as process:
        began = time.monotonic()
        while progress and not process.ends_within(_PROGRESS_SECONDS):
            steps = _NINJA_STEP.findall(process.output())
            stage = "step {} of {}".format(*steps[-1]) if steps else "still at work"
            progress(f"Compiling: {stage}, after {time.monotonic() - began:.0f} s")
        status = process.wait()
        return (process.output() or f"uv exited with status {status}") if status else ""


@contextmanager
def _locked(folder: Path, announce: Announce) -> Iterator[None]:
    lock = FileLock(f"{folder}.lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            announce(f"Waiting for another process that is working on {folder}")
            lock.acquire()
    except OSError as error:
        raise UsageError(f"Cannot write to {folder.parent}: {error.strerror}. Set TENSORPARITY_CACHE.") from error
    try:
        yield
    finally:
        lock.release()
