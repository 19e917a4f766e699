"""Which modules it takes to run one function of a user's file, read from its code and that of the files beside it."""

import ast
from collections.abc import Iterator
from pathlib import Path

from tensorparity._subjects.process.sources import beside

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def needed(file: Path, functions: set[str]) -> set[str]:
    """Top-level names. An import inside a function counts only if these functions may come to call that one."""
    bodies = [_statements(content) for content in (file.read_bytes(), *(text for _, text in beside(file).values()))]
    statements = [statement for body in bodies for statement in body]
    waiting = [statement for statement in statements if not isinstance(statement, _DEFINITIONS)]
    unreached = [statement for statement in statements if isinstance(statement, _DEFINITIONS)]
    names, modules = set(functions), set[str]()
    while True:
        for node in (node for statement in waiting for node in _certain(statement)):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.add(node.module)
            names.add(getattr(node, "id", None) or getattr(node, "attr", ""))
        waiting = [definition for definition in unreached if definition.name in names]
        unreached = [definition for definition in unreached if definition.name not in names]
        if not waiting:
            return {module.partition(".")[0] for module in modules}


def _statements(content: bytes) -> list[ast.stmt]:
    try:
        return ast.parse(content).body
    except (SyntaxError, ValueError):  # which its own interpreter reports
        return []


def _certain(node: ast.AST) -> Iterator[ast.AST]:
    """Without what it can do without: imports that are only tried, and the part that runs as a script."""
    is_script = isinstance(node, ast.If) and any(
        word in ast.unparse(node.test) for word in ("__main__", "TYPE_CHECKING")
    )
    if not is_script and not (isinstance(node, ast.Try) and node.handlers):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _certain(child)
