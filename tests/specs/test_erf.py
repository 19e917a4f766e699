import math

import numpy as np
import pytest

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
