"""Prints what the reports package has laid out for a terminal."""

import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tensorparity_reports.renderings.terminal.summary import Line, summary
from tensorparity_reports.results.model import Report


def print_summary(report: Report, folder: Path) -> None:
    lines, errors = summary(report, folder, width())
    print_lines(lines)
    for error in errors:
        print(f"Error: {error}", file=sys.stderr)


def print_lines(lines: Iterable[Line]) -> None:
    console = Console(soft_wrap=True)  # so that a long command can be copied
    for line in lines:
        pieces = [(text.encode(console.encoding, "backslashreplace"), style) for text, style in line]
        console.print(Text.assemble(*((text.decode(console.encoding), style) for text, style in pieces)))


def width() -> int:
    return max(shutil.get_terminal_size((120, 40)).columns, 60)
