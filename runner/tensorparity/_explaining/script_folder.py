"""The folder that `explain` writes: repro.py, arrays.npz, and whatever else the script needs."""

import io
import itertools
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from tensorparity_core.array_files import Array, write_atomically
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.model import Result

_SIGNATURE = f"# generator: {GENERATOR.partition(' ')[0]} "


@dataclass(frozen=True)
class Destination:
    run_folder: Path
    result: Result
    named: Path | None  # with --out

    def folder(self, files: Collection[str]) -> Path:
        """By default, one that holds no other file. The script could import it, and it may have come with the run."""
        if self.named:
            return self.named
        first = self.run_folder / "explain" / re.sub(r"\W+", "-", "-".join(self.result.key))
        if not first.resolve().is_relative_to(self.run_folder.resolve()):
            raise UsageError(f"{first} leads outside the run folder. Name a folder with --out.")
        later = (first.with_name(f"{first.name}-{number}") for number in itertools.count(2))
        return next(folder for folder in itertools.chain([first], later) if _holds_only(folder, files))


def _holds_only(folder: Path, files: Collection[str]) -> bool:
    try:
        return not os.path.lexists(folder) or not any(
            path.is_symlink() or not (path.is_dir() or str(path.relative_to(folder)) in files)
            for path in (folder, *folder.rglob("*"))
        )
    except OSError:
        return False


def write(
    destination: Destination, template: str, arrays: Mapping[str, Array], others: Mapping[str, bytes], /, **values: Any
) -> Path:
    """Fills the template with the values, and returns the script's path."""
    source = Path(__file__).with_name(template).read_text()
    text = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True).render(generator=GENERATOR, **values)
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    files = {"repro.py": text.encode(), "arrays.npz": packed.getvalue(), **others}
    folder = destination.folder(files)
    _save(folder, files)
    return folder / "repro.py"


def _save(folder: Path, files: dict[str, bytes]) -> None:
    script = folder / "repro.py"
    try:
        ours = script.is_file() and script.read_bytes().startswith(_SIGNATURE.encode())
        for name in files:
            path = folder / name
            if (path.exists() and not ours) or not path.resolve().is_relative_to(folder.resolve()):
                raise UsageError(f"tensorparity did not write {path}. Move it, or name another folder with --out.")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Name another folder with --out.") from error
