"""The files that go with a target to another machine, each under the path that it has there."""

import ast
import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tensorparity._subjects.plugins.declarations import ModelLoader
from tensorparity._subjects.process.sources import beside
from tensorparity._workloads.models.finding import companions


def of_model(path: Path, loader: ModelLoader) -> dict[str, str]:
    """A file with its companions, or a whole folder."""
    found = _within(path) if path.is_dir() else [path, *(path.parent / name for name in companions(path, loader))]
    return {str(file.relative_to(path.parent)): str(file) for file in found if file.is_file()}


def of_code(path: Path, loaders: Sequence[ModelLoader]) -> dict[str, str]:
    """The files and the models' folders that its strings name, from its own folder or from the working one."""
    sent: dict[str, str] = {}
    for text in _strings([path.read_bytes(), *(content for _, content in beside(path).values())]):
        for start in (path.parent, Path.cwd()) if text and not os.path.isabs(text) and ".." not in text else ():
            named = start / text
            with contextlib.suppress(OSError, ValueError):  # most strings are no paths
                if named.is_file():
                    sent |= {text: str(named)} | _with_companions(named, start, loaders)
                elif named != start and any((named / marker).exists() for own in loaders for marker in own.markers):
                    sent |= {str(file.relative_to(start)): str(file) for file in _within(named)}
    return sent


def _with_companions(file: Path, start: Path, loaders: Sequence[ModelLoader]) -> dict[str, str]:
    owners = [loader for loader in loaders if file.suffix.lower() in loader.suffixes]
    found = [Path(own) for loader in owners for own in of_model(file, loader).values()]
    return {str(own.relative_to(start)): str(own) for own in found}


def _within(folder: Path) -> list[Path]:
    """Without hidden ones, such as those of git."""
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return [folder / file for file in found if not any(part.startswith(".") for part in file.parts)]


def _strings(sources: Sequence[bytes]) -> Iterator[str]:
    """`"weights" / "model.npz"` counts as one, after its parts."""
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError):  # which its own interpreter reports
            yield from filter(None, map(_joined, ast.walk(ast.parse(source))))


def _joined(node: ast.AST) -> str:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        parts = [node.left, node.right]
    elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("path.join", "Path")):
        parts = node.args
    else:
        return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
    return os.path.join("", *filter(None, map(_joined, parts)))
