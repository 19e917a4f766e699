"""Array files are written without the safetensors library, and findings files hold digests of what it wrote."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tensorparity_core import array_files
from tensorparity_core.dtypes import FLOATS, numpy_dtype

DTYPES = [*FLOATS, "bool", "complex64", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64))]
ARRAYS = {
    **{f"{n} {d}": np.arange(6).reshape(2, 3).T.astype(numpy_dtype(d)) for d in DTYPES for n in ("b", 'é\n"', "A")},
    "empty": np.zeros((0, 3)),
    "scalar": np.array(2.5),
    "big-endian": np.arange(3).astype(">i4"),
}


@pytest.mark.parametrize("arrays", [ARRAYS, {}], ids=["all", "none"])
def test_the_bytes_are_those_of_the_library(arrays):
    notes = {"text": "é", "ratio": float("inf")}
    content = array_files.dumps(arrays, notes)
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    assert content == safetensors.numpy.save(contiguous, {"notes": json.dumps(notes)})
    loaded, noted = array_files.loads(content)
    assert (noted, loaded.keys()) == (notes, arrays.keys())
    assert all(np.array_equal(loaded[n], a) and loaded[n].dtype.name == a.dtype.name for n, a in arrays.items())


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-8],
        lambda content: content[:20],
        lambda content: b"",
        lambda content: content.replace(b"F64", b"OBJ"),
        lambda content: content.replace(b"[12]", b"[-1]"),
        lambda content: content.replace(b"[0,96]", b"[-8,9]"),
        lambda content: content.replace(b"notes", b"other"),
    ],
)
def test_a_damaged_file_is_refused(damage):
    with pytest.raises(ValueError, match=r"."):
        array_files.loads(damage(array_files.dumps({"x": np.zeros(12)})))
