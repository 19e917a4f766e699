"""What is right: each spec's cases, float64 reference and known mistakes. The names in `__all__` are public."""

from tensorparity_core.dtypes import FLOATS, INTEGERS, WIDE, round_to, smallest_normal
from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._domain import affordable, shapes, sums_to, within
from tensorparity_specs._draw import Draw, lopsided, with_outliers
from tensorparity_specs._spec import Case, Mistake, Output, Spec, changed, gradient_cases, in_every_dtype, known

__all__ = [
    "FLOATS", "INTEGERS", "WIDE", "Arithmetic", "Case", "Draw", "Mistake", "Output", "Spec", "affordable", "changed",
    "gradient_cases", "in_every_dtype", "known", "lopsided", "round_to", "shapes", "smallest_normal", "sums_to",
    "with_outliers", "within",
]  # fmt: skip
