"""-k expressions: words joined by and, or, not and parentheses, as in pytest."""

import ast
import re
from collections.abc import Callable

from tensorparity_core.errors import UsageError


def compile_expression(expression: str) -> Callable[[str], bool]:
    """A test of a text. A word is true when the text contains it, in any letter case."""
    tokens = re.findall(r"[()]|[^\s()]+", expression)
    if not tokens:
        return lambda text: True
    # Words hold "/" and "-", so each becomes a placeholder and Python's parser reads what is left.
    source = " ".join(t if t in ("and", "or", "not", "(", ")") else f"w{i}" for i, t in enumerate(tokens))

    def holds(node: ast.expr, text: str) -> bool:
        match node:
            case ast.Name(id=name):
                return tokens[int(name[1:])].lower() in text
            case ast.UnaryOp(operand=operand):
                return not holds(operand, text)
            case ast.BoolOp(op=op, values=values):
                return (all if isinstance(op, ast.And) else any)([holds(value, text) for value in values])
        raise SyntaxError

    try:
        tree = ast.parse(source, mode="eval").body
        holds(tree, "")
    except SyntaxError:
        raise UsageError(
            f"Cannot read -k {expression!r}. Join words with and, or, not and parentheses: -k 'ragged and not reverse'."
        ) from None
    return lambda text: holds(tree, text.lower())
