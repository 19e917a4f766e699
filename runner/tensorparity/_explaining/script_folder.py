"""The folder that `explain` writes: repro.py, arrays.npz, and whatever else the script needs."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from tensorparity_core.array_files import Array, write_atomically
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.model import Result

_SIGNATURE = f"# generator: {GENERATOR.partition(' ')[0]} "


def default(run_folder: Path, result: Result) -> Path:
    folder = run_folder / "explain" / re.sub(r"\W+", "-", "-".join(result.key))
    if not folder.resolve().is_relative_to(run_folder.resolve()):
        raise UsageError(f"{folder} leads outside the run folder. Name a folder with --out.")
    return folder


def write(
    folder: Path, template: str, arrays: Mapping[str, Array], others: Mapping[str, bytes], /, **values: Any
) -> Path:
    """Fills the template with the values, and returns the script's path."""
    source = Path(__file__).with_name(template).read_text()
    text = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True).render(generator=GENERATOR, **values)
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    _save(folder, {"repro.py": text.encode(), "arrays.npz": packed.getvalue(), **others})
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
