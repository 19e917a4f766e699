"""Traces a plain function by its statements: each array that one assigns, passes on or returns is a node."""

from __future__ import annotations

import ast
import linecache
import os
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import FrameType
from typing import Any

import numpy as np

from . import variables
from .recorder import Recorder

_LIBRARIES = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)), "<")


def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and "site-packages" not in file and "dist-packages" not in file


@contextmanager
def tracing(recorder: Recorder) -> Iterator[None]:
    calls: list[_Call] = []

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        if not is_users(frame.f_code.co_filename) or frame.f_globals.get("__name__", "").startswith("tensorparity"):
            return None
        calls.append(_Call(recorder, frame, calls[-1] if calls else None))
        return on_line

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            calls[-1].reach(frame)
        elif event == "return":
            calls.pop().end(frame, argument)
        return on_line

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)


class _Call:
    """One running call of a function of the user's."""

    def __init__(self, recorder: Recorder, frame: FrameType, caller: _Call | None) -> None:
        self._recorder = recorder
        self._caller = caller
        self._file = frame.f_code.co_filename
        self._statement: ast.AST | None = None
        self._read: list[Any] = []  # what the running statement has read, or got back from calls
        self._calls: Counter[str] = Counter()
        self._layer = ""
        if caller:
            name = frame.f_code.co_name
            name = type(frame.f_locals["self"]).__name__ if name == "__call__" and "self" in frame.f_locals else name
            part = "" if name.startswith("<") else f"{name}[{caller._calls[name]}]"
            caller._calls[name] += 1
            self._layer = ".".join(filter(None, [caller._layer, part]))
            for value in list(frame.f_locals.values()):  # an argument that the caller computed on the way
                if recorder.reader.is_tensor(value) and not recorder.knows(value):
                    caller._record("argument", value)
                    caller._read.append(value)

    def reach(self, frame: FrameType) -> None:
        statement = _statements(self._file).get(frame.f_lineno)
        if statement is self._statement:
            return
        self._finish(frame)
        self._statement = statement
        self._read = [_value(node, frame) for node in _parts(statement) if isinstance(node.ctx, ast.Load)]
        if isinstance(statement, ast.AugAssign):
            self._read.append(_value(_whole(statement.target), frame))

    def end(self, frame: FrameType, result: Any) -> None:
        self._finish(frame)
        tensors = self._recorder.reader.tensors(result)
        self._record("return", [tensor for tensor in tensors if not self._recorder.knows(tensor)])
        if self._caller:
            self._caller._read += tensors

    def _finish(self, frame: FrameType) -> None:
        """Records what the statement that has just run assigned."""
        statement = self._statement
        if not isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
            return
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            for part in target.elts if isinstance(target, (ast.Tuple, ast.List)) else [target]:
                value = _value(_whole(part), frame)
                in_place = isinstance(statement, ast.AugAssign) or isinstance(part, ast.Subscript)
                if self._recorder.reader.is_tensor(value) and (in_place or not self._recorder.knows(value)):
                    self._record(ast.unparse(_whole(part)), value)

    def _record(self, name: str, value: Any) -> None:
        line = getattr(self._statement, "lineno", 0)
        self._recorder.layer = self._layer
        place = f"{os.path.basename(self._file)}, line {line}" + (f", in {self._layer}" if self._layer else "")
        read = [item for item in self._read if not isinstance(item, dict)]  # which would be all of the weights
        self._recorder.op(name, read, value, linecache.getline(self._file, line).strip(), place)
        for tensor in self._recorder.reader.tensors(value) if self._recorder.replaces else ():
            if isinstance(tensor, np.ndarray) and tensor.flags.writeable:
                self._recorder.going_on(tensor, partial(_overwritten, tensor))


def _overwritten(array: Any, values: Any) -> Any:
    array[...] = values
    return array


@cache
def _statements(file: str) -> dict[int, ast.AST]:
    """By line, the simple statement that covers it."""
    tree = ast.parse("".join(linecache.getlines(file)))
    simple = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and not hasattr(node, "body")]
    lambdas = [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]
    covering: list[ast.expr | ast.stmt] = [*lambdas, *simple]
    return {line: node for node in covering for line in range(node.lineno, (node.end_lineno or 0) + 1)}


@cache
def _parts(statement: ast.AST | None) -> list[Any]:
    kinds = (ast.Name, ast.Attribute, ast.Subscript)
    return [node for node in ast.walk(statement) if isinstance(node, kinds)] if statement else []


def _whole(target: ast.AST) -> ast.AST:
    """The array that an assignment to a slice changes."""
    return _whole(target.value) if isinstance(target, ast.Subscript) else target


def _value(node: ast.AST, frame: FrameType) -> Any:
    """What a name, an attribute or a dict's item holds, found without running any of the user's code."""
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        return variables.read(frame, node.id)
    if isinstance(node, ast.Attribute):
        return getattr(_value(node.value, frame), "__dict__", {}).get(node.attr)
    if isinstance(node, ast.Subscript) and isinstance(holder := _value(node.value, frame), dict):
        key = _value(node.slice, frame)
        return dict.get(holder, key) if isinstance(key, (str, int)) else None
    if isinstance(node, ast.FormattedValue):
        return _value(node.value, frame)
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)):
        pieces = node.values if isinstance(node, ast.JoinedStr) else [node.left, node.right]
        values = [_value(piece, frame) for piece in pieces]
        return "".join(map(str, values)) if all(isinstance(value, (str, int)) for value in values) else None
    return None
