"""tensorparity env"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tensorparity._cli import options
from tensorparity._cli.tables import print_table, print_warnings
from tensorparity_core.errors import UsageError

if TYPE_CHECKING:
    from tensorparity._subjects.environments.managed import ManagedEnvironment
    from tensorparity._subjects.plugins.registry import Registry
    from tensorparity._subjects.target import Target

app = typer.Typer(help="Show, build or remove the environments that tensorparity manages.", rich_markup_mode=None)

Names = Annotated[list[str] | None, typer.Argument(metavar="[BACKEND]...", help="Backend names, or 'all'.")]


@app.callback(invoke_without_command=True)
def _default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show(backends: Names = None, config: options.ConfigFile = None) -> None:
    """Say which Python each backend would run in."""
    from tensorparity._subjects.environments import interpreters

    rows = [("BACKEND", "ENVIRONMENT", "PYTHON, OR WHAT IT WOULD INSTALL")]
    for target, managed in _resolve(backends or ["all"], config)[1]:
        if found := interpreters.existing(target):
            rows.append((target.name, found[1], found[0]))
        elif managed and managed.ready:
            rows.append((target.name, "managed", str(managed.python)))
        elif managed and managed.builds:
            rows.append((target.name, "not built", managed.download))
        else:
            rows.append((target.name, "unavailable", "no build for this platform"))
    print_table(rows)


@app.command()
def build(backends: Names = None, config: options.ConfigFile = None) -> None:
    """Build managed environments now rather than during a run. Default: those of the default backends."""
    from tensorparity._subjects.environments import interpreters

    registry, found = _resolve(backends or [], config)
    problems = []
    for target, _ in found:
        if existing := interpreters.existing(target):
            print(f"{target.name}: {existing[0]} ({existing[1]}), so nothing is built")
            continue
        try:
            print(f"{target.name}: {interpreters.build(target, registry.specs, True, _announce).python}")
        except UsageError as error:
            if isinstance(error, interpreters.Unavailable) and not target.explicit:
                print(f"{target.name}: unavailable. {error}")
            else:
                problems.append(f"{target.name}: {error}")
    if problems:
        raise UsageError("\n".join(problems))


@app.command()
def remove(backends: Names = None, config: options.ConfigFile = None) -> None:
    """Delete managed environments, those of earlier pins too. The next run builds them again."""
    if not backends:
        raise UsageError("Name the backends whose environments to remove, or 'all'.")
    for target, managed in _resolve(backends, config)[1]:
        if managed and managed.folders():
            managed.remove(print)
        elif target.explicit:
            print(f"{target.name}: nothing to remove")


def _resolve(names: list[str], file: Path | None) -> "tuple[Registry, list[tuple[Target, ManagedEnvironment | None]]]":
    from tensorparity._execution.planning import config, targets
    from tensorparity._subjects.environments.managed import ManagedEnvironment
    from tensorparity._subjects.plugins import registry

    found = registry.load()
    print_warnings(found.problems)
    for loader in (loader for loader in found.loaders.values() if loader.environment):
        lender = found.lender(loader.environment)
        found.backends.setdefault(lender.name, lender)
    return found, [
        (target, ManagedEnvironment(target.backend.environment) if target.backend.environment else None)
        for target in targets.resolve(found, names, config=config.load(file))
    ]


def _announce(message: str) -> None:
    print(message, file=sys.stderr)
