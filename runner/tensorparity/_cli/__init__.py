"""The command line. It parses and prints; each command imports what it needs, so that --help stays quick."""

import gc
import io
import os
import signal
import stat
import sys

import typer

from tensorparity._cli import (
    authoring,
    checking,
    comparing,
    environments,
    explaining,
    listing,
    reporting,
    running,
    selftesting,
)
from tensorparity_core.errors import UsageError
from tensorparity_core.text import printable

app = typer.Typer(
    help="Do these deep-learning frameworks compute the same thing, and if not, why?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(comparing.compare)
app.command()(running.run)
app.command(cls=checking.Ordered)(checking.bert)
app.command()(checking.check)
app.command()(explaining.explain)
app.command()(selftesting.selftest)
app.command()(reporting.report)
app.command()(reporting.merge)
app.command()(reporting.diff)
app.command()(reporting.accept)
app.command()(authoring.doctor)
app.command()(authoring.new_plugin)
app.command("list")(listing.list_things)
app.add_typer(environments.app, name="env")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tensorparity {version('tensorparity')}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def _hang_up(*_: object) -> None:
    """Stops as Ctrl-C does. The terminal may be gone, and writing to it would fail before the report is written."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the shell sends a second one
    for descriptor in (1, 2):
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise KeyboardInterrupt


def main() -> None:
    gc.set_threshold(100_000)  # a run makes millions of objects and few cycles
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the references are small, and the cores are the backends'
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _hang_up)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # in a locale that lacks a letter of a path or a message
    try:
        app(prog_name="tensorparity")
    except UsageError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
