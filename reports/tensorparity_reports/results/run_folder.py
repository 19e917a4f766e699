"""A run folder: claiming it for writing, filling it and reading it back."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from tensorparity_core.array_files import ArrayStore, write_atomically
from tensorparity_core.errors import UsageError
from tensorparity_reports.results import provenance
from tensorparity_reports.results.generator import replaceable
from tensorparity_reports.results.migration import up_to_date
from tensorparity_reports.results.model import FORMAT, Report, label

REPORT = "report.json"
LOGITS = "logits.json"
JOURNAL = "journal.jsonl"  # the results as they came, which --resume goes on from

PAGE, JUNIT, SUMMARY = _RENDERINGS = "report.html", "junit.xml", "summary.md"
FILES = (REPORT, JOURNAL, *_RENDERINGS)  # those that name their generator

Render = Callable[[Path, Report], None]  # writes the renderings into a run folder


@contextmanager
def claim(folder: Path, logits: bool = False) -> Iterator[None]:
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
        foreign = [folder / name for name in FILES if not replaceable(folder / name)]
        if arrays.is_symlink() or arrays.is_file():
            foreign.append(arrays)
        if logits and os.path.lexists(folder / LOGITS) and not has_logits(folder):
            foreign.append(folder / LOGITS)
        if foreign:
            raise UsageError(f"tensorparity did not write {foreign[0]}. Move it, or name another folder with --out.")
        yield
    finally:
        os.close(descriptor)


def clear(folder: Path) -> None:
    """Removes a claimed folder's reports, so that nobody takes them for the next run's."""
    write_logits(folder, None)
    for name in (REPORT, *_RENDERINGS):
        (folder / name).unlink(missing_ok=True)


def write_logits(folder: Path, logits: dict[str, Any] | None) -> None:
    """None removes those of an earlier run."""
    if logits is not None:
        write_atomically(folder / LOGITS, msgspec.json.encode(logits) + b"\n")
    elif has_logits(folder):
        (folder / LOGITS).unlink()


def read_logits(folder: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode((folder / LOGITS).read_bytes(), type=dict[str, Any]) if has_logits(folder) else {}
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"Cannot read {folder / LOGITS}: {error}. Copy it again, or delete it.") from error


def has_logits(folder: Path) -> bool:
    """logits.json has no room for a generator's name, so it is ours when the report beside it is a checkpoint's."""
    try:
        return (
            (folder / LOGITS).is_file() and not (folder / LOGITS).is_symlink() and load(folder).checkpoint is not None
        )
    except UsageError:
        return False


def write(folder: Path, report: Report, render: Render, keep_journal: bool = False) -> None:
    """Writes the report into a claimed folder that holds its arrays."""
    write_atomically(folder / REPORT, msgspec.json.encode(report) + b"\n")
    if not keep_journal:
        (folder / JOURNAL).unlink(missing_ok=True)
    ArrayStore(folder).keep_only(array_names(report))
    render(folder, report)


def record_as_own(folder: Path) -> None:
    """Notes that this user named all the code that the folder's report names."""
    provenance.record((folder / REPORT).read_bytes())


def is_own(folder: Path) -> bool:
    """False for a report that came from elsewhere, or has been edited."""
    with suppress(OSError):
        return (folder / REPORT).is_file() and provenance.is_recorded((folder / REPORT).read_bytes())
    return False


def array_names(report: Report) -> set[str]:
    culprits = {outcome.arrays for outcome in report.model.outcomes if outcome.arrays} if report.model else set()
    return culprits | {name for r in report.results for name in (r.inputs, r.expected, r.outputs) if name}


def save_diff(path: Path, text: str) -> None:
    """Writes a diff where the user asks for it. It replaces nothing but an earlier diff."""
    if not replaceable(path):
        raise UsageError(f"tensorparity did not write {path}. Move it, or name another file with --out.")
    if path.name in FILES and any(os.path.lexists(path.with_name(name)) for name in (REPORT, JOURNAL)):
        raise UsageError(f"{path} belongs to the run in that folder. Name another file with --out.")
    if path.exists() and b"tensorparity diff" not in path.read_bytes()[:1000]:
        raise UsageError(f"{path} is a run's report, not an earlier diff. Name another file with --out.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, text.encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file with --out.") from error


class _Header(msgspec.Struct):
    format: int


def load(folder: Path) -> Report:
    path = folder / REPORT
    if path.is_symlink():
        raise UsageError(f"{path} is a link, which could lead outside the run folder. Copy the real file.")
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        header = msgspec.json.decode(content, type=_Header)
        if header.format > FORMAT:
            raise UsageError(
                f"{path} has format {header.format}, and this version reads {FORMAT}. Upgrade tensorparity."
            )
        return up_to_date(_checked(msgspec.json.decode(content, type=Report)))
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Name a folder that `tensorparity run` wrote."
        ) from error
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a tensorparity report: {error}. Name a run's --out folder.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is cut short or damaged: {error}. Copy it again, or repeat the run.") from error


def _checked(report: Report) -> Report:
    """What the types cannot say, and every reader relies on."""
    backends = {backend.key for backend in report.backends}
    keys = {result.key for result in report.results}
    named = {key[:2] for key in keys} | {key for p in report.pairs for key in p.keys}
    if unlisted := named - backends:
        raise msgspec.ValidationError(f"it has results of {label(*min(unlisted))}, which is not among its backends")
    if len(keys) < len(report.results):
        raise msgspec.ValidationError("it has two results for one case on one backend")
    if report.checkpoint and {o.key for o in report.checkpoint.outcomes} - backends:
        raise msgspec.ValidationError("its checkpoint ran on a backend that is not among its backends")
    if report.model and {outcome.key for outcome in report.model.outcomes} - keys:
        raise msgspec.ValidationError("its model has an outcome without a result")
    if any((*b.key, incident.case) not in keys for b in report.backends for incident in b.incidents):
        raise msgspec.ValidationError("it has an incident in a case without a result")
    return report
