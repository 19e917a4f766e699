"""Value ranges for the specs that move or compare data, where a detour through another dtype is the usual bug."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorparity_core.dtypes import FLOATS, INTEGERS, Array, smallest_normal
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Mistake, Reference, changed, known

EVERY_DTYPE = (*FLOATS, *INTEGERS)
ABOVE = {"past-2p24": 2**24, "past-2p32": 2**32, "past-2p53": 2**53}
_EXACT_BITS = {"float32": 24, "int32": 31, "float64": 53}


def draw_values(draw: Draw, shape: tuple[int, ...], values: str) -> Array:
    drawn = draw.values(*shape, above=ABOVE.get(values, 0))
    if values == "tiny":
        return draw.cast((1 + np.abs(drawn.astype(np.float64))) * 2 * smallest_normal(draw.dtype))
    if values in ("non-finite", "zeros"):
        special = [np.nan, np.inf, -np.inf] if values == "non-finite" else [0]
        drawn.flat[::2] = np.resize(special, (drawn.size + 1) // 2)
    return drawn


def wide_integer_cases(**options: Any) -> Iterator[Case]:
    for values in ABOVE:
        yield Case(values, {**options, "values": values}, dtypes=INTEGERS if values == "past-2p24" else ["int64"])


def range_cases(**options: Any) -> Iterator[Case]:
    yield Case("tiny", {**options, "values": "tiny"})
    yield Case("non-finite", {**options, "values": "non-finite"})
    yield Case("zeros", {**options, "values": "zeros"}, dtypes=["float32", "int32"])
    yield from wide_integer_cases(**options)


def tags(values: str = "unit", lengths: Any = None, **_: Any) -> Iterator[str]:
    if values != "unit":
        yield "wide-integers" if values in ABOVE else values
    if lengths == "empty":
        yield "zero-length"


def wide_fill_cases(option: str, **options: Any) -> Iterator[Case]:
    """The integer that fills the gaps is the first that a narrower type cannot hold."""
    for name, limit in ABOVE.items():
        dtypes = INTEGERS if name == "past-2p24" else ["int64"]
        label = f"{option.replace('_', '-')}-{name}"
        yield Case(label, {**options, option: limit + 1}, tags=["wide-integers"], dtypes=dtypes)


def narrowed_fill_mistakes(right: Reference, name: str, label: str) -> list[Mistake]:
    """The named scalar passes through a type that cannot hold it."""

    def through(dtype: str) -> Reference:
        def change(**arguments: Any) -> Arguments:
            fill = arguments[name]
            if isinstance(fill, float) and dtype == "int32":  # no port would, where the data are floats
                return {}
            return {name: type(fill)(np.array(fill).astype(dtype))}

        return changed(right, change)

    return [
        known("{label}-through-{dtype}", through(dtype), label=label, argument=name, dtype=dtype, bits=bits)
        for dtype, bits in _EXACT_BITS.items()
    ]


def narrowing_mistakes(right: Reference, *names: str) -> list[Mistake]:
    """The named integer arguments pass through a type that cannot hold them all."""

    def through(dtype: str) -> Reference:
        return changed(
            right, lambda **a: {n: a[n].astype(dtype).astype(a[n].dtype) for n in names if a[n].dtype.kind == "i"}
        )

    return [
        known("integers-through-{dtype}", through(dtype), dtype=dtype, bits=bits)
        for dtype, bits in {"int16": 15, **_EXACT_BITS}.items()
    ]
