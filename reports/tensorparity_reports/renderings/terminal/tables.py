"""A table or a text, within a terminal's width."""

import textwrap

from rich.cells import cell_len, set_cell_size

from tensorparity_core.text import count, listed, one_line
from tensorparity_reports.renderings.table import Cell, Table

Line = list[tuple[str, str]]  # pieces of printable text, each with a Rich style

_MOST_ROWS, _NARROWEST, _ROOMY, _WIDEST = 6, 12, 18, 44


def lines(table: Table, width: int) -> list[Line]:
    rows = table.rows[:_MOST_ROWS] if table.lengthy else table.rows
    header = [Cell(name, cell.number) for name, cell in zip(table.header, rows[0], strict=True)]
    columns = [
        [cell._replace(text=one_line(cell.text)) for cell in column] for column in zip(header, *rows, strict=True)
    ]
    columns = [column for column in columns if any(cell.text for cell in column[1:])]
    sizes = [min(max(cell_len(cell.text) for cell in column), _WIDEST) for column in columns]
    sizes[-1] = max(cell_len(cell.text) for cell in columns[-1])  # it may take the rest of the line
    wanted = len(columns)
    worded = [n for n, column in enumerate(columns) if not column[0].number]
    for _ in range(sum(sizes) + 2 * len(sizes) - width):  # ordinary texts give way first
        if yielding := [n for n in worded if sizes[n] > _ROOMY and not columns[n][1].literal]:
            sizes[max(yielding, key=sizes.__getitem__)] -= 1
    # Then any text does, and then columns from the middle.
    while sum(sizes) + 2 * len(sizes) > width:
        widest = max(range(len(sizes)), key=lambda n: 0 if columns[n][0].number else sizes[n])
        if sizes[widest] > _NARROWEST and not columns[widest][0].number:
            sizes[widest] -= 1
        elif len(sizes) > 4:
            middle = len(sizes) * 2 // 3
            del sizes[middle], columns[middle]
        else:
            break
    shown: list[Line] = [[(table.title, "bold")]]
    for number, row in enumerate(zip(*columns, strict=True)):
        styles = ["bold red" if cell.bad else "" for cell in row] if number else ["dim"] * len(row)
        *texts, last = map(_fitted, row, sizes)
        shown.append(list(zip([*texts, last.rstrip()], styles, strict=True)))
    hidden = {"more line": len(table.rows) - len(rows), "more column": wanted - len(columns)}
    rest = listed(count(number, noun) for noun, number in hidden.items() if number)
    if rest:
        shown.append([(f"  ... and {rest} in the report", "dim")])
    return shown


def wrapped(text: str, width: int, most: int) -> list[str]:
    return textwrap.wrap(one_line(text, 1000), width, max_lines=most, placeholder=" ...", break_on_hyphens=False)


def _fitted(cell: Cell, size: int) -> str:
    text = cell.text if cell_len(cell.text) <= size else f"{set_cell_size(cell.text, size - 3)}..."
    padding = " " * (size - cell_len(text))
    return f"  {padding}{text}" if cell.number else f"  {text}{padding}"
