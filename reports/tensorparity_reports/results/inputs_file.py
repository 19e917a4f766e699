"""inputs.npz in a comparison's run folder: the first inputs, for a program in another language to read."""

import io
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tensorparity_core.array_files import Array, write_atomically
from tensorparity_core.errors import UsageError

NAME = "inputs.npz"
_MARK = b"written by tensorparity"  # the archive's comment


def check(folder: Path, given: Path | None) -> None:
    """`given` is the file of inputs that the user named, which may be this very one."""
    path = folder / NAME
    if not _is_ours(path) and not (given and given.resolve() == path.resolve()):
        raise UsageError(f"tensorparity did not write {path}. Move it, or name another folder with --out.")


def write(folder: Path, inputs: Mapping[str, Array]) -> None:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.comment = _MARK
        for name, array in inputs.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=array.nbytes > 2**30) as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)
    if _is_ours(folder / NAME):
        write_atomically(folder / NAME, content.getvalue())


def _is_ours(path: Path) -> bool:
    """Or absent."""
    if not os.path.lexists(path):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _MARK and not path.is_symlink()
    except (OSError, zipfile.BadZipFile):
        return False
