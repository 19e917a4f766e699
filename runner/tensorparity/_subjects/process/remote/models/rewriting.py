"""Mistakes in the expressions of a plain function. Each is made by compiling its file with that one changed."""

from __future__ import annotations

import ast
import dis
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

_OPERATORS = (ast.Sub, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.MatMult, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_FUNCTIONS = ("subtract", "divide", "power", "matmul", "dot", "arctan2", "mod", "cross", "outer", "where", "einsum")
_DENSE = "(lambda whole, part: whole.ravel()[: part.size].reshape(part.shape))({whole}, {part})"


@lru_cache(maxsize=1024)
def offers(code: CodeType, file: str) -> list[tuple[dict[str, Any], int, str]]:
    """Each with the number of its expression in the file, and the text in its place. That is empty for a size."""
    lines = {line for _, line in dis.findlinestarts(code)}
    nodes = _nodes(file)
    own = {number: node for number, node in enumerate(nodes) if getattr(node, "lineno", 0) in lines}
    if any(isinstance(node, ast.While) for node in own.values()):  # a changed loop might never end
        return []
    found = []
    for number, node in own.items():
        found += [({**offer, "key": [file, number, text]}, number, text) for offer, text in _axes(node)]
        for name, text in _mistakes(node, _sizes(file)):
            words = {"op": f"expression {ast.unparse(node)}", "numbers": "{value}"}
            offer: dict[str, Any] = {"key": [name, file, number], "name": name, "words": words}
            if name == "operands-swapped":
                offer["undoes"] = {"name": name, "words": words}
            found.append((offer, number, text))
    return found


def _mistakes(node: ast.AST, sizes: set[str]) -> Iterator[tuple[str, str]]:
    swapped: ast.AST | None = None
    if isinstance(node, ast.BinOp) and isinstance(node.op, _OPERATORS):
        swapped = ast.BinOp(node.right, node.op, node.left)
    elif isinstance(node, ast.Compare) and len(node.ops) == 1 and isinstance(node.ops[0], _OPERATORS):
        swapped = ast.Compare(node.comparators[0], node.ops, [node.left])
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _FUNCTIONS and len(node.args) > 1:
        swapped = ast.Call(node.func, [*node.args[:-2], node.args[-1], node.args[-2]], node.keywords)
    if swapped:
        yield "operands-swapped", ast.unparse(swapped)
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return
    if _is_size(node) or getattr(node, "id", "") in sizes:
        yield "frozen-size", ""
    elif isinstance(node, ast.Subscript) and any(getattr(p, "upper", None) for p in getattr(node.slice, "elts", ())):
        yield "row-stride", _DENSE.format(whole=ast.unparse(node.value), part=ast.unparse(node))


def _axes(node: ast.AST) -> Iterator[tuple[dict[str, Any], str]]:
    """A call that names its axis, with each other one."""
    if not isinstance(node, ast.Call) or not any(keyword.arg == "axis" for keyword in node.keywords):
        return
    name, part = "{part}-over-wrong-axis", ast.unparse(node.func).rpartition(".")[2]
    own = next(ast.unparse(keyword) for keyword in node.keywords if keyword.arg == "axis")
    for axis in (axis for axis in (-1, 0, 1, -2, 2) if f"axis={axis}" != own):
        keywords = [ast.keyword("axis", ast.Constant(axis)) if k.arg == "axis" else k for k in node.keywords]
        words = {"part": part, "axis": f"axis={axis}", "right": own}
        undoes = {"name": name, "words": {**words, "axis": own, "right": words["axis"]}}
        yield {"name": name, "words": words, "undoes": undoes}, ast.unparse(ast.Call(node.func, node.args, keywords))


def _is_size(node: ast.AST) -> bool:
    if isinstance(node, ast.Subscript):
        return getattr(node.value, "attr", "") == "shape" and not isinstance(node.slice, ast.Slice)
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "len"


@lru_cache(maxsize=64)
def _sizes(file: str) -> set[str]:
    """The variables that are assigned from a shape."""
    found: set[str] = set()
    for node in (node for node in _nodes(file) if isinstance(node, ast.Assign)):
        if any(_is_size(part) or getattr(part, "attr", "") == "shape" for part in ast.walk(node.value)):
            found.update(part.id for part in ast.walk(node.targets[0]) if isinstance(part, ast.Name))
    return found


@lru_cache(maxsize=64)
def _nodes(file: str) -> list[ast.AST]:
    try:
        return list(ast.walk(_parsed(file)))
    except SyntaxError:  # it has been edited since
        return []


def rewritten(code: CodeType, number: int, text: str) -> CodeType:
    """Raises ValueError where the file no longer gives this code."""
    tree = _parsed(code.co_filename)
    place = list(_functions(compile(tree, code.co_filename, "exec", dont_inherit=True))).index(code)
    old = list(ast.walk(tree))[number]
    new = ast.parse(text, mode="eval").body
    for node in ast.walk(new):
        ast.copy_location(node, old)

    class Replacing(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return new if node is old else self.generic_visit(node)

    Replacing().visit(tree)
    return list(_functions(compile(tree, code.co_filename, "exec", dont_inherit=True)))[place]


def _parsed(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)))


def _functions(code: CodeType) -> Iterator[CodeType]:
    """Each before those that it holds, so that a new inner one leaves its place as it was."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _functions(constant)
