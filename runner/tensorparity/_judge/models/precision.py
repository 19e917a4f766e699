"""Evidence that a target computes in integers, or in fewer bits than the source."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorparity._judge.outcome import LOWER_PRECISION
from tensorparity._subjects.models.known_names import is_quantising
from tensorparity._subjects.process.model import Arrays, Node, Weight
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import narrower

QUANTISED = "quantised"
INTEGERS = "integers"
_FEWEST = 32  # elements that make a dtype a tensor's, rather than a constant's or a mask's


class Narrowing(NamedTuple):
    """A target that differs shows signs of computing in fewer bits than it declares."""

    format: str  # INTEGERS, or a half dtype
    explains: bool  # its difference may be no more than that format's rounding

    @property
    def cause(self) -> str | None:
        return None if not self.explains else QUANTISED if self.format == INTEGERS else LOWER_PRECISION

    @property
    def remark(self) -> str:
        if self.format == INTEGERS:
            return ""
        step = (
            f"and --dtype {self.format} judges it so" if self.explains else "but rounding to that does not explain it"
        )
        return f"it computes in {self.format}, {step}"


def half_among(formats: set[str], dtype: str) -> str | None:
    return next((name for name in narrower(dtype) if name in formats), None)


def signs(nodes: Sequence[Node], weights: Sequence[Weight], outputs: Arrays) -> set[tuple[str, str]]:
    """INTEGERS, "float16" and "bfloat16", each with the kind of sign that a model shows of it."""
    nodes = [node for node in nodes if node.fed and node.size >= _FEWEST]
    weights = [weight for weight in weights if weight.size >= _FEWEST]
    matrices = [weight for weight in weights if len(weight.shape) > 1]
    dtypes = {node.dtype for node in nodes} | {weight.dtype for weight in weights}
    found = {(dtype, "dtype") for dtype in dtypes & {"float16", "bfloat16"}}
    if any(weight.dtype in ("int8", "uint8", "uint32") for weight in matrices):  # the last holds packed codes
        found.add((INTEGERS, "dtype"))
    if any(map(is_quantising, {node.op for node in nodes if ", line " not in node.place})):  # a line's op is a variable
        found.add((INTEGERS, "op"))
    # A table of constants may hold round values too, so most of the weights must.
    rounded = Counter(next(_holding(w.ranks), INTEGERS if w.on_grid else None) for w in matrices)
    found |= {(name, "weights") for name, number in rounded.items() if name and number > len(matrices) / 2}
    return found | {(name, "outputs") for values in outputs.values() for name in list(_holding(values))[:1]}


def _holding(values: Array | None) -> Iterator[str]:
    """The half dtypes that hold all of these values exactly, if there are enough for that to be no accident."""
    if values is None or values.dtype.kind != "f":
        return
    values = values.ravel()[:4096].astype(np.float32)
    if np.unique(values[values != np.rint(values)]).size < 4:
        return
    if not (values.view(np.uint32) & 0xFFFF).any():
        yield "bfloat16"
    with np.errstate(over="ignore"):
        if np.array_equal(values.astype(np.float16), values, equal_nan=True):
            yield "float16"
