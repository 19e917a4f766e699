"""tensorparity run"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Option

from tensorparity._cli import options

if TYPE_CHECKING:
    from tensorparity._execution.workload import Request


def run(
    context: typer.Context,
    backends: options.Backends = None,
    pythons: options.Pythons = None,
    specs: options.Specs = None,
    families: options.Families = None,
    keyword: options.Keyword = None,
    dtypes: options.Dtypes = None,
    quick: Annotated[
        bool | None, Option("--quick", help="Only the fewest cases that catch every known mistake.")
    ] = None,
    device: options.Device = None,
    modes: options.Modes = None,
    precision: options.Precision = None,
    seed: options.Seed = None,
    examples: Annotated[int | None, Option(metavar="N", min=0, help="Add N generated cases to each spec.")] = None,
    require: Annotated[
        list[str] | None, Option(metavar="SPEC", help="Fail if a backend has no pass in this spec; repeatable.")
    ] = None,
    strict: options.Strict = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Only part I of N, for `merge` to join.")] = None,
    resume: options.Resume = False,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    compile_timeout: options.CompileTimeout = None,
    search_time: options.SearchTime = None,
    no_install: options.NoInstall = False,
    findings: options.Findings = None,
    config: options.ConfigFile = None,
    out: options.RunFolder = None,
) -> None:
    """Run the specs on backends and write a report.

    Exit status: 0 nothing unexpected; 1 a failure that is not a known finding; 2 wrong usage, or a backend that could
    not be set up or judged; 130 interrupted.
    """
    from tensorparity._workloads.suite import SuiteRequest

    conclude(SuiteRequest(), context.params)


def conclude(request: "Request", flags: dict[str, Any]) -> NoReturn:
    """Runs the request, prints its report and exits. Flags are named as in Options."""
    from tensorparity._cli.progress import LiveProgress
    from tensorparity._cli.summary import print_summary
    from tensorparity._execution.planning import config
    from tensorparity._execution.planning.options import Options
    from tensorparity._execution.run import conduct
    from tensorparity._subjects.plugins import registry
    from tensorparity_reports.results.verdict import exit_status

    given = {name: flags[name] for name in Options.__struct_fields__ if flags.get(name) not in (None, (), [])}
    given |= {name: list(value) for name, value in given.items() if isinstance(value, tuple)}
    given |= {name: str(Path(given[name])) for name in ("findings", "out") if name in given}
    given |= {"install": False} if flags["no_install"] else {}
    configured = config.load(flags["config"])
    with LiveProgress() as progress:
        report = conduct(request, given, configured, registry.load(), progress, flags["resume"])
    print_summary(report, Path(configured.options(given).out))
    raise typer.Exit(exit_status(report))
