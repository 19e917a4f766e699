"""Rounding that correct float32 kernels have, and that moving a model's weights does not show."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tensorparity._judge.models.ties import MOST_COLUMNS
from tensorparity._oracles.models import noise
from tensorparity._subjects.process.model import Arrays, Node, Run
from tensorparity_core import blocks
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import THRESHOLD, Expectation, Expected

_SATURATING = re.compile(
    r"sigmoid|logistic|expit|tanh|erf|[cgs]elu|silu|swish|softplus|logaddexp|mish|1\.? ?\+ ?\w*\.?exp\(", re.I
)
_PRODUCT = re.compile(r"linear|conv|mat_?mul|gemm|dot|dense|einsum|addmm|bmm|norm|@", re.IGNORECASE)
_MOST_TERMS = 2**18  # beyond this, a sum's error is as large as that of a step in half precision
_LARGEST_SCALE = 4096  # as of a box in pixels; a larger value is a sentinel
_TAIL = 1e-3
_NUDGES = 8
_NUDGE = 2.0**-8  # enough to change every rounding in such a sum, and too little to change a bug's effect


def with_more(expectation: Expectation, other: Expectation, share: float) -> Expectation:
    """Raises each element's noise to a share of its noise in the other."""
    outputs = dict(expectation.outputs)
    for name, expected in outputs.items():
        if expected.noise is not None and (more := other.outputs[name].noise) is not None:
            outputs[name] = replace(expected, noise=np.maximum(expected.noise, share * more))
    return Expectation(outputs)


def scaled(expectation: Expectation, share: float) -> Expectation:
    outputs = expectation.outputs.items()
    return Expectation({name: e if e.noise is None else replace(e, noise=share * e.noise) for name, e in outputs})


def with_float16s_range(expectation: Expectation) -> Expectation:
    """For a target that computes in bfloat16 on weights in float16, which has no step finer than this."""
    return _with_rounding_of(expectation, dict.fromkeys(expectation.outputs, 1.0))  # float32's at 1 is that step


def pooled(expectation: Expectation) -> Expectation:
    """For gradients, whose terms may cancel exactly in one formula and leave their rounding in another."""
    outputs = dict(expectation.outputs)
    for name, expected in outputs.items():
        if expected.noise is not None and expected.noise.size:
            usual = np.sqrt(np.square(expected.noise, dtype=np.float64).mean())
            outputs[name] = replace(expected, noise=np.maximum(expected.noise, usual))
    return Expectation(outputs)


def may_be_a_tail(expected: Expected, actual: Array) -> bool:
    """Whether a tail's noise could account for any wrong element. It spares tracing the source."""
    if expected.noise is None:
        return False
    is_small = expected.noise < _LARGEST_SCALE * unit_roundoff("float32")
    return bool((is_small & (expected.deviation(actual) > THRESHOLD)).any())


def with_tails(expectation: Expectation, trace: Run) -> Expectation:
    """Gives an absolute noise to the outputs that come from a sigmoid or its kin.

    Kernels derive these functions from each other, as in (1 + tanh(x / 2)) / 2. So a value far out in the tail has
    the rounding error of 1, not of its own size.
    """
    scales = {}
    for name, expected in expectation.outputs.items():
        found = _saturating_op(trace.nodes, trace.ends[name]) if name in trace.ends else None
        if expected.noise is not None and found:
            node, steps = found
            is_scaled = ", line " in node.place and "*" in node.call  # within its statement, where no tensor shows
            scales[name] = _scale(expected.value, not is_scaled and _has_a_tail(node)) if steps or is_scaled else 1.0
    return _with_rounding_of(expectation, scales)


def with_tails_anywhere(expectation: Expectation) -> Expectation:
    """For values that we made so large that most functions saturate. Their finer errors show on the user's own."""
    largest = {
        name: max(float(_sizes(part).max(initial=0.0)) for (part,) in blocks.zipped(expected.value))
        for name, expected in expectation.outputs.items()
    }
    return _with_rounding_of(expectation, largest)


def with_saturated_gradients(expectation: Expectation) -> Expectation:
    """Likewise. A backward pass that computes exp(score - total) anew then errs by the rounding of a large score."""
    largest = max(np.abs(e.value[np.isfinite(e.value)]).max(initial=0.0) for e in expectation.outputs.values())
    return _with_rounding_of(expectation, dict.fromkeys(expectation.outputs, _LARGEST_SCALE * float(largest)))


def _with_rounding_of(expectation: Expectation, scales: Mapping[str, Array | float]) -> Expectation:
    outputs = dict(expectation.outputs)
    for name, scale in scales.items():
        if (own := outputs[name].noise) is not None:
            outputs[name] = replace(outputs[name], noise=np.maximum(own, scale * unit_roundoff("float32")))
    return Expectation(outputs)


def _sizes(value: Array) -> Array:
    sizes = np.abs(value.astype(np.float64))
    return np.where(sizes <= _LARGEST_SCALE, sizes, 0.0)


def _scale(value: Array, has_a_tail: bool) -> Array:
    """What later steps have made of the tail's 1, as far as the largest values around each element show that."""
    rows = _sizes(value).reshape(-1, value.shape[-1] if value.ndim else 1)
    by_row = rows.max(axis=1, initial=0.0, keepdims=True)
    is_table = rows.shape[1] <= MOST_COLUMNS  # then each column has one meaning, and a whole row may be small
    around = np.minimum(rows.max(axis=0, initial=0.0), by_row + (np.inf if is_table else 0.0))
    least = min(1.0, rows.max(initial=0.0)) if has_a_tail else 0.0  # a whole column may lie in it
    return np.asarray(np.maximum(around, least)).reshape(value.shape)


def _has_a_tail(node: Node) -> bool:
    """Whether many of a saturating op's results are nearly 0."""
    return node.ranks is not None and bool(np.mean(np.abs(node.ranks) < _TAIL) > 0.05)


def _saturating_op(nodes: Sequence[Node], end: int) -> tuple[Node, int] | None:
    """The last one before this node, and how many ops change its values on the way. None if a product comes first."""
    waiting, seen = [(end, 0)], {end}
    for number, steps in waiting:
        node = nodes[number]
        text = node.call if ", line " in node.place else node.op
        if _SATURATING.search(text):
            return node, steps
        for before in () if _PRODUCT.search(text) else set(node.inputs) - seen:
            seen.add(before)
            waiting.append((before, steps + (not np.array_equal(nodes[before].ranks, node.ranks))))  # type: ignore[arg-type]
    return None


def longest_sum(inputs: Arrays, nodes: Sequence[Node]) -> int:
    """At most how many terms a sum of the model has: the elements of its largest tensor."""
    sizes = [*(array.size for array in inputs.values()), *(node.size for node in nodes if node.fed)]
    return min(max(sizes, default=1), _MOST_TERMS)


def with_sums(
    expectation: Expectation,
    inputs: Arrays,
    terms: int,
    source: Callable[[Arrays], Arrays],
    target: Callable[[Arrays], Arrays],
) -> Expectation:
    """Gives the noise of adding many terms one by one, as far as the difference behaves like that. Raises Failed.

    Such an error is another one after a small change to the inputs, whereas a bug's stays nearly the same. So only
    the part of the difference that changes is allowed, and no more than the root of the number of terms explains.
    """
    rounded = {name: expected for name, expected in expectation.outputs.items() if expected.noise is not None}
    moving = [name for name, array in inputs.items() if array.dtype.kind == "f" and not noise.is_whole(array)]
    differences: dict[str, list[Array]] = {name: [] for name in rounded}
    rng = np.random.default_rng(0)
    for _ in range(_NUDGES if moving else 0):
        nudged = inputs | {name: _nudged(inputs[name], rng) for name in moving}
        right, answer = source(nudged), target(nudged)
        for name in (name for name in rounded if name in right and name in answer):
            if right[name].shape == answer[name].shape == rounded[name].value.shape:
                with np.errstate(all="ignore"):
                    differences[name].append(answer[name] - right[name])
    outputs = dict(expectation.outputs)
    for name, samples in differences.items():
        if len(samples) == _NUDGES:
            own, middle = np.asarray(rounded[name].noise), np.median(samples, axis=0)
            # The median leaves out a sample in which only one side jumped.
            spread = np.sqrt(np.median([noise.squared_distance(sample, middle) for sample in samples], axis=0))
            spread = noise.estimate(np.asarray(spread * _NUDGES**0.5), _NUDGES, rounded[name].value, "float32")
            outputs[name] = replace(rounded[name], noise=np.clip(spread, own, own * math.sqrt(terms) / THRESHOLD))
    return Expectation(outputs)


def _nudged(array: Array, rng: np.random.Generator) -> Array:
    """Zeros move too, or a silent row would be rounded the same way each time."""
    steps = rng.uniform(0, _NUDGE, array.shape)
    usual = min(1.0, float(np.abs(array).mean()))
    return np.where(array == 0, usual * steps, array * (1 - steps)).astype(array.dtype)
