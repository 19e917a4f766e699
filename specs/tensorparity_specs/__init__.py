"""What is right: each spec's cases, float64 reference and known mistakes. The names in `__all__` are public."""

from tensorparity_specs._arithmetic import Arithmetic
from tensorparity_specs._draw import Draw
from tensorparity_specs._spec import Case, Mistake, Output, Spec

__all__ = ["Arithmetic", "Case", "Draw", "Mistake", "Output", "Spec"]
