"""Running a selection, or comparing models, from Python."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorparity._execution.planning import config as configuration
from tensorparity._execution.planning.options import Options
from tensorparity._execution.run import Observer, conduct
from tensorparity._execution.workload import Request
from tensorparity._subjects.plugins import registry
from tensorparity._workloads.models.inputs import InputFlags
from tensorparity._workloads.models.request import ModelRequest
from tensorparity._workloads.suite import SuiteRequest
from tensorparity_reports.results.model import Report

StrPath = str | os.PathLike[str]


def run(
    *backends: StrPath,
    python: Mapping[str, StrPath] | None = None,
    specs: Sequence[str] | None = None,
    families: Sequence[str] | None = None,
    keyword: str | None = None,
    dtypes: Sequence[str] | None = None,
    device: str | None = None,
    modes: Sequence[str] | None = None,
    precision: str | None = None,
    seed: int | None = None,
    examples: int | None = None,
    quick: bool | None = None,
    require: Sequence[str] | None = None,
    strict: bool | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    compile_timeout: float | None = None,
    search_time: float | None = None,
    install: bool | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
) -> Report:
    """Does what `tensorparity run` does, silently, and returns the report. None takes the configured default.

    Without `out`, no run folder is kept. Raises UsageError for a selection that cannot run; a backend that fails, or
    cannot be set up, is in the report, and `exit_status` sums that up.
    """
    named = [os.fspath(backend) for backend in backends] or None
    return conduct_quietly(SuiteRequest(), {**locals(), "backends": named}, python or {})


def compare(
    source: object,
    *targets: object,
    inputs: StrPath | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    text: str | Sequence[str] = (),
    texts: StrPath | None = None,
    images: Sequence[StrPath] = (),
    audio: Sequence[StrPath] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    dtypes: Sequence[str] | None = None,
    device: str | None = None,
    modes: Sequence[str] = (),
    precision: str | None = None,
    python: StrPath | Mapping[str, StrPath] | None = None,
    ssh: str | Mapping[str, str] | None = None,
    min_snr: float | None = None,
    gradients: bool = False,
    trace: bool = False,
    seed: int | None = None,
    strict: bool | None = None,
    timeout: float | None = None,
    compile_timeout: float | None = None,
    search_time: float | None = None,
    install: bool | None = None,
    config: StrPath | None = None,
    out: StrPath | None = None,
) -> Report:
    """Does what `tensorparity compare` does, silently, and returns the report. None takes the configured default.

    A model is a path or a name as on the command line, or else a live function or module. That one runs in this
    process, and is left as it was. `inputs` is a file, or arrays by name, or a list of such dicts.

    `python` is one interpreter for every model, or one for each name, and `ssh` is likewise a host for the targets.
    Without `out`, no run folder is kept. Raises UsageError for a model that cannot be loaded, or inputs that do not
    fit.
    """
    first, *others = (os.fspath(model) if isinstance(model, os.PathLike) else model for model in (source, *targets))
    arrays = None if isinstance(inputs, str | os.PathLike) else inputs
    request = ModelRequest(
        source=first,
        others=others,
        given=InputFlags(
            file=Path(inputs) if isinstance(inputs, str | os.PathLike) else None,
            sets=[arrays] if isinstance(arrays, Mapping) else arrays or (),
            typed=[text] if isinstance(text, str) else text,
            texts=Path(texts) if texts else None,
            images=[Path(image) for image in images],
            sounds=[Path(sound) for sound in audio],
            shapes=[f"{name}={','.join(map(str, shape))}" for name, shape in (shapes or {}).items()],
        ),
        hosts=[ssh] if isinstance(ssh, str) else [f"{name}={host}" for name, host in (ssh or {}).items()],
        min_snr=min_snr,
        trace=trace,
        gradients=[] if gradients else None,
    )
    named = python if isinstance(python, Mapping) else {"": python} if python else {}
    return conduct_quietly(request, locals(), named)


def conduct_quietly(request: Request, arguments: Mapping[str, Any], pythons: Mapping[str, StrPath]) -> Report:
    """Each argument that has the name of an option sets that option."""
    given = {name: arguments.get(name) for name in Options.__struct_fields__}
    given["modes"] = given["modes"] or None
    given["pythons"] = [f"{name}={os.fspath(path)}" for name, path in pythons.items()]
    with tempfile.TemporaryDirectory(prefix="tensorparity-") as scratch:
        given["out"], config = os.fspath(given["out"] or scratch), configuration.load(arguments["config"])
        report = conduct(request, given, config, registry.load(), Observer(), is_kept=bool(arguments["out"]))
    if report.interrupted:
        raise KeyboardInterrupt
    return report
