"""Which code `explain` runs: what the user names, and what the run folder names if the run was their own."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from tensorparity._execution.planning import config, targets
from tensorparity._execution.planning.config import Config
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.target import Target
from tensorparity_core.errors import UsageError
from tensorparity_core.text import printable
from tensorparity_reports.results.model import BackendInfo, Report, Result


@dataclass(frozen=True)
class Named:
    """The user's flags."""

    backend: str
    specs: list[str]
    pythons: list[str]
    config: Path | None
    checkpoint: str | None

    def port(self, info: BackendInfo) -> str | None:
        """A backend's stored name only selects it, even if it looks like a file: a printed command may hold it."""
        return self.backend if self.backend.endswith(".py") and self.backend != info.name else None


def configuration(info: BackendInfo, named: Named, own: bool) -> Config:
    """The file that the user names, or else the one that their run had."""
    if named.config:
        return config.load(named.config)
    if not own:  # the nearest file may have come with the run folder
        return replace(config.load(), backends={})
    if info.configuration and not os.path.isfile(info.configuration):
        raise UsageError(f"{info.configuration} defined {info.name}, and is not there now. Name it with --config.")
    return config.load(info.configuration or None)


def load_specs(result: Result, report: Report, named: Named, own: bool, registry: Registry) -> None:
    stored = _spec_file(result, report)
    files = [word for word in named.specs if word.endswith(".py")]
    registry.spec_names(files or ([stored] if own and stored else []))


def require_names(
    result: Result, info: BackendInfo, report: Report, named: Named, registry: Registry, configured: Config
) -> None:
    """For someone else's run: refuses, with the flags to add, unless all that it needs is named or installed."""
    name, flags = info.original_name or info.name, []
    if name not in configured.backends and not named.port(info):
        if info.configuration:
            flags += ["--config", info.configuration]
        elif info.port:
            flags += ["-b", info.port]
        elif name.partition("==")[0] not in registry.backends:
            flags += ["--config", "FILE"]
        elif "==" in name and not named.backend.startswith(name):  # any version could be fetched
            flags += ["-b", name]
    if result.spec not in registry.specs and (file := _spec_file(result, report)):
        flags += ["-s", file]
    if report.checkpoint and not named.checkpoint:
        flags += ["--checkpoint", report.checkpoint.source]
    if not flags:
        return
    if info.origin in ("named", "active") and not (named.pythons or info.configuration):
        flags += ["--python", f"{Path(info.port).stem or name}={info.executable}"]
    raise UsageError(
        "This report was not written by a run of yours on this machine, so nothing that it names was run. To run the "
        f"case again, add these flags, with the paths of files that you trust:\n  {printable(shlex.join(flags))}"
    )


def locate(info: BackendInfo, named: Named, own: bool, registry: Registry, configured: Config) -> Target:
    """The backend as the run had it, where its port and interpreter are still there."""
    name, port = info.original_name or info.name, named.port(info)
    if name in configured.backends:
        entry = configured.backends[name]
        backends = {name: msgspec.structs.replace(entry, plugin=port or entry.plugin)}
        (target,) = targets.resolve(registry, [name], named.pythons, replace(configured, backends=backends))
    else:
        if not port and info.port and not os.path.exists(info.port):
            raise UsageError(f"The port {info.port} is not there now. Give its path: -b PATH/{name}.py")
        (target,) = targets.resolve(registry, [port or info.port or name], named.pythons, configured)
    stored = own and info.origin in ("named", "active") and os.path.exists(info.executable)
    return replace(target, python=info.executable) if stored and not (named.pythons or target.ssh) else target


def _spec_file(result: Result, report: Report) -> str:
    return next((spec.file for spec in report.specs if spec.name == result.spec), "")
