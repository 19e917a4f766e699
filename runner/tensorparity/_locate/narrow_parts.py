"""Which parts of a target are in a half dtype, where the rest is not."""

import itertools

from tensorparity._oracles.models.call import ModelCall
from tensorparity_core import catalogue
from tensorparity_core.text import listed
from tensorparity_reports.results.model import Explanation

_MOST_LISTED = 8


def explanation(target: ModelCall, dtype: str) -> Explanation | None:
    """None where the whole target is in this dtype, or where its trace shows none of it."""
    nodes = target.trace.nodes if target.trace else []
    weights = {weight.name for weight in target.side.weights if weight.dtype == dtype}
    narrow = [node for node in nodes if (node.fed and node.dtype == dtype) or weights.intersection(node.weights)]
    # The cast into a part stands outside it.
    inside = [node for node in narrow if node.weights or any(nodes[other].dtype == dtype for other in node.inputs)]
    others = set(nodes).difference(narrow)
    wide = [node for node in nodes if node in others and node.fed and node.weights and "float" in node.dtype]
    if not (narrow and wide):
        return None
    mixed = {module for node in wide for module in _modules(node.layer)}
    parts = [next((m for m in _modules(node.layer) if m not in mixed), node.where) for node in inside or narrow]
    entry = catalogue.entry("part-left-in-{dtype}", dtype=dtype, parts=listed(dict.fromkeys(parts), _MOST_LISTED))
    return Explanation(summary=entry.summary, fix=entry.fix)


def _modules(layer: str) -> list[str]:
    """Those that hold this one, from the outermost to itself."""
    return list(itertools.accumulate(layer.split("."), "{}.{}".format)) if layer else []
