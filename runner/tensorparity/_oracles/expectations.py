"""What a reference expects of a call, computed once and cached under its code and inputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorparity._oracles import disk_cache, drawing
from tensorparity._subjects.variant import GPU
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.expected import Expectation, Expected
from tensorparity_specs import Arithmetic, Draw, Output, Spec
from tensorparity_specs.internal import Arguments, Reference, generator
from tensorparity_specs.internal.evaluation import (
    Computation,
    Outputs,
    backward,
    differentiable,
    forward,
    named,
    resident,
)
from tensorparity_specs.internal.noise import SAMPLES, measure_noise


class Rounding(NamedTuple):
    """What the noise of a call follows."""

    dtype: str
    tensor_cores: bool = False
    samples: int = SAMPLES

    @classmethod
    def on(cls, device: str, dtype: str, samples: int = SAMPLES) -> "Rounding":
        """Tensor cores truncate in float32. That is lost in half precision's own rounding, and float64's do round."""
        return cls(dtype, device == GPU and dtype == "float32", samples)


def expect(spec: Spec, arguments: Arguments, rounding: Rounding, gradient: bool) -> Expectation:
    """What the spec's own reference expects."""

    def compute() -> Expectation:
        cotangents = _cotangents(spec, arguments, rounding.dtype) if gradient else {}
        return expect_of(spec.reference, spec, arguments, rounding, cotangents)

    return cached(spec, arguments, f"{rounding} {gradient}", compute)


def cached(spec: Spec, arguments: Arguments, name: str, compute: Callable[[], Expectation]) -> Expectation:
    if resident(arguments):
        return compute()
    if known := drawing.recall(arguments, name):
        return known
    key = f"{name} {drawing.digest(arguments)}"
    if (stored := disk_cache.read(spec, key)) is None:
        disk_cache.write(spec, key, stored := compute().dumps())
    return drawing.remember(arguments, name, Expectation.loads(stored, bfloat16=True))


def expect_of(
    reference: Reference, spec: Spec, arguments: Arguments, rounding: Rounding, cotangents: Outputs, masks: bool = True
) -> Expectation:
    """Computes the values and the noise of any reference: the spec's, a mistake's or a convention's."""
    compute = computation(reference, spec, arguments, cotangents)
    exact, quickly = compute(Arithmetic()), bool(resident(arguments))
    if not masks:
        layouts = dict.fromkeys(exact, Output(["..."]))
    elif cotangents:
        layouts = differentiable(spec, arguments)
    else:
        layouts = named(spec.outputs(**arguments))
    axes = {name: layout.noise_axes for name, layout in layouts.items()}
    dtype, noise = rounding.dtype, {}
    if dtype in FLOATS and not spec.exact:
        noise = measure_noise(compute, exact, dtype, axes, quickly, rounding.tensor_cores, rounding.samples)
    outputs = {
        name: _expected_output(exact[name], layout, noise.get(name), dtype)
        for name, layout in layouts.items()
        if name in exact
    }
    return Expectation(outputs, cotangents)


def computation(reference: Reference, spec: Spec, arguments: Arguments, cotangents: Outputs | None) -> Computation:
    if cotangents:
        return backward(reference, arguments, list(differentiable(spec, arguments)), cotangents)
    return forward(reference, arguments)


def _expected_output(value: Array, layout: Output, noise: Array | None, dtype: str) -> Expected:
    def spread(mask: Array | None) -> Array | None:
        try:
            return None if mask is None else np.broadcast_to(mask, value.shape)
        except ValueError:  # a mistake that changes the shape
            return None

    axes = list(layout.axes)
    if "..." in axes:
        at = axes.index("...")
        axes[at : at + 1] = [f"dim{at + n}" for n in range(value.ndim - len(axes) + 1)]
    kinds = {"float64": dtype, "bool": "bool"}
    return Expected(
        value=value,
        dtype="integer" if value.dtype.kind in "iu" else kinds.get(value.dtype.name, value.dtype.name),
        axes=axes,
        noise=noise,
        judged=spread(layout.judged),
        padding=spread(layout.padding),
        optional=layout.optional,
        backwards=layout.backwards,
    )


def _cotangents(spec: Spec, arguments: Arguments, dtype: str) -> Outputs:
    """Random weights for the outputs, zero where an output has no standard value."""
    draw = Draw(generator(drawing.digest(arguments)), dtype)
    values = forward(spec.reference, arguments)(Arithmetic())
    return {
        name: draw.cast(np.where(True if layout.judged is None else layout.judged, draw.rng.normal(size=shape), 0.0))
        for name, layout in sorted(named(spec.outputs(**arguments)).items())
        for shape in [values[name].shape]
    }
