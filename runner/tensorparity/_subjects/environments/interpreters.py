"""Chooses a backend's Python: the one named, the current one, or a managed environment."""

import importlib.util
import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tensorparity._subjects.environments.managed import Announce, ManagedEnvironment
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.backend import BackendProcess, StartupError
from tensorparity._subjects.process.launch import Launch, users_path
from tensorparity._subjects.target import Target
from tensorparity._subjects.variant import Variant
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.model import Origin
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import instances


class Unavailable(UsageError):
    """This machine lacks what the backend needs: a build for its platform, a device, or what the backend names."""


def existing(target: Target) -> tuple[str, Origin] | None:
    """The interpreter, unless it takes a managed environment."""
    if target.python:
        return target.python, "named"
    if target.pinned:
        return None
    if target.model:
        return _that_has(target.model.needs, managed=target.backend.environment is not None)
    if target.port and (active := _active_environment()):
        return active, "active"
    environment = target.backend.environment
    current = _current([environment.provides] if environment else [])
    return (current, "current") if current else None


def needs_download(target: Target) -> bool:
    environment = None if existing(target) else target.backend.environment
    return environment is not None and bool((managed := ManagedEnvironment(environment)).builds) and not managed.ready


def prepare(target: Target, specs: Mapping[str, Spec], install: bool, announce: Announce) -> Launch:
    """Raises UsageError when the backend has no interpreter and cannot get one."""
    if found := existing(target):
        return launch(target, *found)
    return launch(target, str(build(target, specs, install, announce).python), "managed")


def build(target: Target, specs: Mapping[str, Spec], install: bool, announce: Announce) -> ManagedEnvironment:
    assert target.backend.environment
    environment = ManagedEnvironment(target.backend.environment)
    own = f"name an interpreter that has it with --python {target.name}=PATH"
    if not environment.builds:
        raise Unavailable(f"There is no build for {sys.platform} on {platform.machine()}. To run it, {own}.")
    if environment.ready:
        return environment
    if importlib.util.find_spec("uv") is None:
        raise Unavailable(f"This Python lacks it, and a bundle cannot download it. To run it, {own}.")
    if not install:
        raise UsageError(
            f"It needs {environment.download}, and --no-install forbids that. "
            f"Run `{target.command('env build')}`, or {own}."
        )
    try:
        backend = replace(target, port=None, model=None) if target.model else target
        environment.build(lambda python: _run_one_op(launch(backend, str(python), "managed"), specs), announce)
    except UsageError as error:
        raise UsageError(f"{error} Or {own}.") from error
    return environment


def launch(target: Target, python: str, origin: Origin) -> Launch:
    return Launch(
        name=target.name,
        python=python,
        origin=origin,
        module=target.backend.module,
        port=str(target.port.absolute()) if target.port else None,
        env=target.env,
        ssh=target.ssh,
        implementations=target.implementations,
        witnesses=target.witnesses,
        remove=target.command("env remove") if origin == "managed" else "",
        model=target.model,
    )


def _that_has(modules: Sequence[str], managed: bool) -> tuple[str, Origin] | None:
    """The active or the current interpreter, if it has these modules or there is no managed one to turn to."""
    active = _active_environment()
    if active and _has(active, ("numpy", *modules)):
        return active, "active"
    current = _current(modules if managed else [])
    return (current, "current") if current else None


def _current(modules: Sequence[str]) -> str | None:
    """The Python that the user started, if it has these modules. A bundle runs us in another, and names theirs."""
    if python := os.environ.get("TENSORPARITY_BACKEND_PYTHON"):
        return python if _has(python, tuple(modules)) else None
    # A folder that only shares a framework's name has no origin.
    found = all(getattr(importlib.util.find_spec(name), "origin", None) for name in modules)
    return sys.executable if found else None


@cache
def _has(python: str, modules: tuple[str, ...]) -> bool:
    code = "import importlib.util as u, sys; sys.path.pop(0); [u.find_spec(name).origin[0] for name in sys.argv[1:]]"
    command, variables = [python, "-c", code, *modules], {**os.environ, **users_path()}
    return subprocess.run(command, env=variables, capture_output=True, check=False).returncode == 0


def _active_environment() -> str | None:
    # conda activates "base" in every shell, so that one says nothing about where the user works.
    conda = os.environ.get("CONDA_PREFIX") if os.environ.get("CONDA_DEFAULT_ENV") != "base" else None
    prefix = os.environ.get("VIRTUAL_ENV") or conda
    return str(python) if prefix and (python := Path(prefix, "bin", "python").absolute()).exists() else None


def _run_one_op(launch: Launch, specs: Mapping[str, Spec]) -> None:
    """An install can succeed and still not compute. The check is only that it answers: a run judges the answer."""
    if not launch.module:  # the environment of a loader that no backend shares
        return
    try:
        with BackendProcess(launch, Variant(), specs, timeout=120) as process:
            problem = "it supports no case"
            for spec in specs.values():
                instance = next((i for i in instances(spec) if i.case.kind == "value" and not process.lacks(i)), None)
                if instance:
                    answer = process.call(spec, instance.arguments(0))
                    if answer.outputs:
                        return
                    problem = answer.log or answer.message
    except (StartupError, Died) as error:
        problem = f"{error}\n{error.log}"
    raise UsageError(f"The new environment does not work: {problem}\nReport that to the plugin's authors.")
