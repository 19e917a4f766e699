"""tensorparity run"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tensorparity._cli import options

Findings = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your own known findings. Default: tensorparity-findings.toml in the working folder."),
]


def run(
    backends: Annotated[
        list[str] | None,
        Option("--backend", "-b", metavar="BACKEND", help="A name, a port's .py file, or 'all'; repeatable."),
    ] = None,
    pythons: options.Pythons = None,
    specs: options.Specs = None,
    families: options.Families = None,
    keyword: options.Keyword = "",
    dtypes: options.Dtypes = None,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda", help="auto: the CPU, and the GPU where there is one.")
    ] = "auto",
    seed: options.Seed = 0,
    examples: options.Examples = 0,
    require: Annotated[
        list[str] | None, Option(metavar="SPEC", help="Fail if a backend has no pass in this spec; repeatable.")
    ] = None,
    jobs: Annotated[int | None, Option("--jobs", "-j", metavar="N", min=1, help="Workers. Default: by cores.")] = None,
    timeout: options.Timeout = 30.0,
    no_install: options.NoInstall = False,
    findings: Findings = None,
    out: options.Out = Path("tensorparity-report"),
) -> None:
    """Run the specs on backends and write a report.

    Exit status: 0 nothing unexpected; 1 a failure that is not a known finding; 2 wrong usage, a backend that could
    not be set up, or nothing supported; 130 interrupted.
    """
    from tensorparity import _run
    from tensorparity._cli.progress import LiveProgress
    from tensorparity._cli.summary import print_summary
    from tensorparity._planning.selection import Selection
    from tensorparity._plugins import registry
    from tensorparity_reports._verdict import exit_status

    chosen = _run.Options(
        backends=backends or (),
        pythons=pythons or (),
        selection=Selection(
            specs=specs or (),
            families=families or (),
            keyword=keyword,
            dtypes=dtypes or (),
            seed=seed,
            examples=examples,
        ),
        device=device,
        require=require or (),
        jobs=jobs,
        timeout=timeout,
        install=not no_install,
        findings=findings,
        out=out,
    )
    with LiveProgress() as progress:
        report = _run.run(chosen, registry.load(), progress)
    print_summary(report, out)
    raise typer.Exit(exit_status(report))
