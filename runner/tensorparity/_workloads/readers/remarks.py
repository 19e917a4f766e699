"""Warnings about the rows of a file, gathered so that a problem of many rows is told once."""

from collections.abc import Callable
from pathlib import Path

from tensorparity_core.text import listed

EMPTY_TEXT = "left out, as the text is empty. Fill it in or delete the row."


class Remarks:
    def __init__(self, path: Path, unit: str = "line") -> None:
        self._path = path
        self._unit = unit
        self._numbers: dict[str, list[int]] = {}

    def add(self, number: int, remark: str) -> None:
        self._numbers.setdefault(remark, []).append(number)

    def where(self, numbers: list[int]) -> str:
        """Such as "dev.csv, lines 3 and 7"."""
        unit = self._unit if len(numbers) == 1 else f"{self._unit}s"
        return f"{self._path.name}, {unit} {listed(map(str, numbers))}"

    def report(self, warn: Callable[[str], None]) -> None:
        for remark, numbers in self._numbers.items():
            warn(f"{self.where(numbers)}: {remark}")
