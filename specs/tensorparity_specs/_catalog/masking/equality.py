"""equal, not_equal and MindSpore's equal_count, of two arrays with one shape and dtype. NaN equals nothing."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tensorparity_core.dtypes import FLOATS, INTEGERS, WIDE, Array, round_to
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._catalog.packing import movement
from tensorparity_specs._domain import shapes
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Arguments, Case, Mistake, Output, Reference, Spec, changed, known


def equal(fp: Arithmetic, x: Array, y: Array) -> Array:
    return np.asarray(x == y)


def not_equal(fp: Arithmetic, x: Array, y: Array) -> Array:
    return np.asarray(x != y)


def equal_count(fp: Arithmetic, x: Array, y: Array) -> Array:
    return np.asarray(np.count_nonzero(x == y))


def domain(x: Array, y: Array) -> Iterator[str]:
    if x.shape != y.shape:
        yield f"x has shape {list(x.shape)} and y has {list(y.shape)}, and they must have one shape"
    yield from shapes({"x": x}, x="... N")


def inputs(
    draw: Draw,
    rows: int = 3,
    width: int = 11,
    rank: int = 2,
    values: str = "unit",
    differing: int | None = None,
    ladder: bool = False,
) -> Arguments:
    x = movement.draw_values(draw, (2, rows, width)[-rank:], values)
    y = x.copy()
    # Never half of them, so that counting the wrong side shows.
    places = draw.rng.permutation(x.size)[: x.size // 3 if differing is None else differing]
    if draw.dtype == "bool":
        y.flat[places] = ~x.flat[places]
    else:
        # The nearest other values, on both sides, which any tolerance or narrower dtype takes for the same.
        # A ladder of growing distances tells those mistakes apart.
        bits = y.reshape(-1).view(f"i{y.itemsize}")
        rungs = 2 ** np.arange(6 * y.itemsize - 2 if ladder else 1)
        bits[places] += np.resize([rungs, -rungs], len(places))
        if draw.dtype in FLOATS:
            y[x == 0] = -0.0
            y[~np.isfinite(x)] = x[~np.isfinite(x)]
    return {"x": x, "y": y}


def _mindspore(arguments: Arguments) -> Arguments:
    return {"x": np.array([1, 20, 5], np.int32), "y": np.array([2, 20, 5], np.int32)}


def _narrower(arguments: Arguments) -> Arguments:
    return {"y": arguments["y"][:, :2]}


def _odd(name: str, dtype: str, edit: Callable[[Arguments], Arguments], convention: dict[str, Reference]) -> Case:
    return Case(name, {"width": 4}, kind="open", dtypes=[dtype], edit=edit, conventions=convention, tags=["origin"])


def _spec(reference: Reference, summary: str, output: Output, *mistakes: Mistake, rare: Sequence[Mistake] = ()) -> Spec:
    single = ["float32"]
    every = [*movement.EVERY_DTYPE, "bool"]

    def close(x: Array, y: Array) -> Arguments:
        return {"y": np.where(np.isclose(x, y), x, y)}

    def nearly_the_same(x: Array, y: Array) -> Arguments:
        return {"y": np.where(np.abs(x - y) < 1e-15, x, y)} if x.dtype.kind == "f" else {}

    def nan_as_number(x: Array, y: Array) -> Arguments:
        return {"x": np.where(x != x, 0, x), "y": np.where(y != y, 0, y)}

    return Spec(
        name=reference.__name__,
        family="masking",
        summary=summary,
        inputs=inputs,
        reference=reference,
        exact=True,
        outputs=lambda **_: output,
        domain=domain,
        cases=[
            Case("origin-mindspore", edit=_mindspore, tags=["origin"], dtypes=["int32"]),
            Case("neighbours", dtypes=every),
            Case("ladder", {"rows": 9, "width": 31, "ladder": True}, dtypes=[*WIDE, *INTEGERS]),
            Case("equal-sizes", {"rows": 6, "width": 6}, dtypes=every),
            Case("three-axes", {"rank": 3}, dtypes=every),
            Case("one-element", {"rank": 1, "width": 1}, dtypes=every),
            Case("all-equal", {"differing": 0}, dtypes=single),
            Case("none-equal", {"differing": 33}, dtypes=single),
            Case("many-rows", {"rows": 67}, dtypes=every),
            Case("many-columns", {"width": 275}, dtypes=every),
            Case("odd-count-past-2048", {"rank": 1, "width": 2400, "differing": 51}, dtypes=every),
            Case("count-past-65536", {"rank": 1, "width": 66_000, "differing": 51}, dtypes=every),
            *movement.range_cases(),
            Case("shape-mismatch", {"width": 4}, kind="invalid", edit=_narrower, tags=["origin"], dtypes=single),
            _odd("scalar-first", "float32", lambda a: {"x": 5.0}, {"broadcasts": reference}),
            _odd("mixed-dtypes", "int32", lambda a: {"y": a["y"].astype(np.float32)}, {"compares by value": reference}),
            _odd("shapes-that-broadcast", "float32", lambda a: {"y": a["y"][:1]}, {"broadcasts": reference}),
        ],
        mistakes=[
            known("compared-with-tolerance", changed(reference, close)),
            known("tiny-differences-ignored", changed(reference, nearly_the_same)),
            known("nan-equals-nan", changed(reference, nan_as_number)),
            *mistakes,
            *movement.narrowing_mistakes(reference, "x", "y"),
        ],
        rare_mistakes=rare,
        space={"rows": range(1, 70), "width": range(1, 140), "rank": range(1, 4)},
        space_dtypes=every,
        tags=movement.tags,
    )


EQUAL = _spec(equal, "Element-by-element equality", Output(["..."]), known("comparison-inverted", not_equal))
NOT_EQUAL = _spec(not_equal, "Element-by-element inequality", Output(["..."]), known("comparison-inverted", equal))
EQUAL_COUNT = _spec(
    equal_count,
    "How many elements are equal",
    Output([]),
    known("comparison-inverted", lambda fp, x, y: x.size - equal_count(fp, x, y)),
    known("counted-in-float16", lambda fp, x, y: round_to("float16", equal_count(fp, x, y)).astype(np.int64)),
    rare=[
        known(
            "counted-in-float16",
            lambda fp, x, y: np.minimum(equal_count(fp, x, y), 2048),
            how="stops at 2,048, where adding 1 changes nothing",
        )
    ],
)
