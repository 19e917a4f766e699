import math

import numpy as np
import pytest

from tensorparity_numpy.bert import gelu
from tensorparity_specs._erf import erf


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_large_array_is_within_a_few_roundings_of_the_exact_function(dtype):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((3, 50_001)) * np.array([[3], [1e-3], [1e-20]])).astype(dtype)
    x[0, :5] = np.nan, np.inf, -np.inf, 0, 1e30
    with np.errstate(invalid="ignore"):
        found = erf(x)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, np.vectorize(math.erf)(x), rtol=3 * np.finfo(dtype).eps, atol=0)


def test_the_numpy_backend_gives_a_large_array_the_gelu_of_its_parts():
    x = np.append(np.linspace(-9, 9, 200_000), [np.nan, np.inf, 1e30, -1e30, 1e-30, 0]).astype(np.float32)
    parts = np.concatenate([gelu(part) for part in np.array_split(x, 4)])
    np.testing.assert_allclose(gelu(x), parts, rtol=3e-7, atol=4e-7)
