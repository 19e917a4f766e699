"""tensorparity new-plugin and tensorparity doctor"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tensorparity._cli import options
from tensorparity._cli.tables import print_warnings
from tensorparity_core.text import printable


def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The backend's name.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: tensorparity-NAME.")] = None,
) -> None:
    """Write a plugin package that installs, registers and passes, ready to fill in."""
    from tensorparity._authoring import scaffold
    from tensorparity._subjects.plugins import registry

    folder, package = scaffold.create(name, out, registry.load())
    print(printable(f"Wrote {folder}. The specs go in {folder / package / 'backend.py'}. Next:"))
    print(printable(f"  pip install -e {shlex.quote(str(folder if folder.is_absolute() else f'./{folder}'))}"))
    print(f"  tensorparity doctor -b {name}\n  tensorparity run -b {name} -b torch")


def doctor(
    backends: options.Backends = None,
    pythons: options.Pythons = None,
    timeout: options.Timeout = None,
    no_install: options.NoInstall = False,
    config: options.ConfigFile = None,
) -> None:
    """Check backends' interpreters, imports, devices, functions and signatures, and run a real op of each spec.

    Only backends named with -b are installed for it. Exit status: 0 all is well; 1 something to fix; 2 a backend
    that does not start.
    """
    from tensorparity._authoring.doctor import Check, examine
    from tensorparity._execution.planning import config as configuration
    from tensorparity._execution.planning import participants, targets
    from tensorparity._subjects.environments import interpreters
    from tensorparity._subjects.plugins import registry
    from tensorparity._subjects.process.backend import check_timeout
    from tensorparity_reports.results import own_findings

    found, configured = registry.load(), configuration.load(config)
    settings = configured.options({"backends": backends, "timeout": timeout, "install": False if no_install else None})
    check_timeout(settings.timeout)
    print_warnings(found.problems)
    own = own_findings.load(settings.findings)
    states = {"problem"} if found.problems else set()
    for target in targets.resolve(found, settings.backends, pythons or (), configured):
        print(printable(target.name))
        if not backends and interpreters.needs_download(target):
            checks = iter([Check("note", "interpreter", f"not built yet. Run: {target.command('doctor -b')}")])
        else:
            (participant,) = participants.set_up([target], own, found.specs, settings.install, print)
            checks = examine(participant, found.specs, settings.timeout)
        for check in checks:
            states.add(check.state)
            mark = check.state if check.state in ("ok", "note") else "FIX"
            print(f"  {mark:5}{check.subject:13}" + printable(check.message).replace("\n", "\n" + " " * 20), flush=True)
    raise typer.Exit(2 if "blocked" in states else int("problem" in states))
