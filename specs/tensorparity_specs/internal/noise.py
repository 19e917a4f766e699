"""Measures how far rounding moves each element of a result, by running its reference with injected errors."""

from collections.abc import Mapping, Sequence

import numpy as np

from tensorparity_core.dtypes import smallest_normal, unit_roundoff
from tensorparity_core.pooling import pooled, rms
from tensorparity_specs._arithmetic import Noisy, QuicklyNoisy
from tensorparity_specs._draw import generator
from tensorparity_specs.internal.evaluation import Computation, Outputs

SAMPLES = 6
# Kernels clamp the argument of exp, which leaves 1e-28 or so where a whole row should be 0. An error this far below
# the rest of its tensor vanishes in any sum, even in float64, so it is noise.
_NEGLIGIBLE = 1e-22


def measure_noise(
    compute: Computation,
    exact: Outputs,
    dtype: str,
    axes: Mapping[str, Sequence[int]],
    quickly: bool = False,
    tensor_cores: bool = False,
    samples: int = SAMPLES,
) -> Outputs:
    """For each float64 output that `axes` names, how far rounding in `dtype` moves each element.

    A few samples of one element are too erratic, and one figure for a row or a tensor lets an outlier hide the rest.
    So an element's noise is the larger of its own and that of the ordinary elements along the output's axes.
    `quickly` is for a checkpoint.
    """
    floating = {name: value for name, value in exact.items() if value.dtype == np.float64 and name in axes}
    samples *= 1 if all(axes[name] for name in floating) else 2  # an element on its own needs more
    fp = (QuicklyNoisy if quickly else Noisy)(dtype, generator("noise"), tensor_cores)
    noise = {}
    for name, spread in _spreads(compute, floating, fp, samples).items():
        value = np.atleast_1d(floating[name])
        finite = np.isfinite(value)
        size = np.where(finite, np.abs(value), 0.0)
        own = np.where(finite, np.maximum(spread, unit_roundoff(dtype) * size), 0.0)
        usual = pooled(own, axes[name])
        if quickly and value.ndim == 2:
            # Among thousands of rows with a logit or two, some get six small samples by chance.
            usual = np.maximum(usual, np.median(usual))
        # Where all of a result cancels to 0, the noise of its quietest row still tells the size of the terms.
        terms = usual[usual > 0].min() / unit_roundoff(dtype) if usual.any() else 0.0
        floor = _NEGLIGIBLE * np.maximum(rms(size.ravel(), size.size), terms) + smallest_normal(dtype) / 4
        noise[name] = (np.maximum(own, usual) + floor).reshape(floating[name].shape)
    return noise


def _spreads(compute: Computation, exact: Outputs, fp: Noisy, samples: int) -> Outputs:
    """The root mean square of each element's error over some noisy runs."""
    # Errors are summed as shares of the tensor's largest value, so that the squares of tiny ones do not underflow.
    scales = {name: np.abs(value).max(where=np.isfinite(value), initial=0.0) or 1.0 for name, value in exact.items()}
    squares = {name: np.zeros(value.shape) for name, value in exact.items()}
    for _ in range(samples):
        fp.begin_sample()
        for name, sample in compute(fp).items():
            if name in exact:
                with np.errstate(all="ignore"):
                    # fmin takes NaN for the limit: where a sample left the finite numbers, anything can happen.
                    squares[name] += np.fmin(np.square((sample - exact[name]) / (fp.gain * scales[name])), 1e200)
    return {name: np.sqrt(squares.pop(name) / samples) * scales[name] for name in exact}
