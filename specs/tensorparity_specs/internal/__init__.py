"""How the runner evaluates specs. It is not public, and changes with the runner."""

from tensorparity_specs._arithmetic import Rounded
from tensorparity_specs._domain import MOST_ELEMENTS, axis_names
from tensorparity_specs._draw import generator
from tensorparity_specs._spec import Arguments, Reference

__all__ = ["MOST_ELEMENTS", "Arguments", "Reference", "Rounded", "axis_names", "generator"]
