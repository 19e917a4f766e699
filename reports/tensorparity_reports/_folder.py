"""A run folder: claiming it for writing, filling it and reading it back."""

import fcntl
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec

from tensorparity_reports._arrays import ArrayStore, write_atomically
from tensorparity_reports._errors import UsageError
from tensorparity_reports._model import FORMAT, Report

GENERATOR = f"tensorparity {version('tensorparity')}"
REPORT = "report.json"
JOURNAL = "journal.jsonl"  # the results of a run that has not ended

# Every file written here names its generator at the top, which is how we know that it is ours to replace.
_SIGNATURE = re.compile(rb"generator\W+(?:content\W+)?tensorparity \d")

_RENDERINGS: dict[str, Callable[[Report, ArrayStore], str]] = {}


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Creates and locks the folder, once it is clear that writing a run there harms nothing."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(f"Cannot write to {folder}: {reason}. Name another folder with --out.") from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another run is writing to {folder}. Wait, or name another folder with --out.") from None
        arrays = ArrayStore(folder).folder
        foreign = [folder / name for name in (REPORT, JOURNAL, *_RENDERINGS) if not _replaceable(folder / name)]
        if arrays.is_symlink() or arrays.is_file():
            foreign.append(arrays)
        if foreign:
            raise UsageError(f"tensorparity did not write {foreign[0]}. Move it, or name another folder with --out.")
        yield
    finally:
        os.close(descriptor)


def _replaceable(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_SIGNATURE.search(file.read(400)))
    except OSError:
        return not os.path.lexists(path)


def clear(folder: Path) -> None:
    """Removes a claimed folder's reports, so that nobody takes them for the next run's."""
    for name in (REPORT, JOURNAL, *_RENDERINGS):
        (folder / name).unlink(missing_ok=True)


def write(folder: Path, report: Report) -> None:
    """Writes the report into a claimed folder that holds its arrays."""
    write_atomically(folder / REPORT, msgspec.json.encode(report) + b"\n")
    (folder / JOURNAL).unlink(missing_ok=True)
    ArrayStore(folder).keep_only({name for r in report.results for name in (r.inputs, r.expected, r.outputs) if name})
    render(folder, report)


def render(folder: Path, report: Report) -> None:
    for name, renderer in _RENDERINGS.items():
        write_atomically(folder / name, renderer(report, ArrayStore(folder)).encode())


class _Header(msgspec.Struct):
    generator: str
    format: int


def load(folder: Path) -> Report:
    path = folder / REPORT
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        header = msgspec.json.decode(content, type=_Header)
        if header.format > FORMAT:
            raise UsageError(
                f"{path} has format {header.format}, and this version reads {FORMAT}. Upgrade tensorparity."
            )
        return msgspec.json.decode(content, type=Report)
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Name a folder that `tensorparity run` wrote."
        ) from error
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a tensorparity report: {error}. Name a run's --out folder.") from error
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is cut short or damaged: {error}. Copy it again, or repeat the run.") from error
