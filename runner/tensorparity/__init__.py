"""Do these deep-learning frameworks compute the same thing? The names in `__all__` are public."""

from tensorparity._plugins.declarations import Backend, Build, Environment
from tensorparity._plugins.hooks import hookimpl

__all__ = ["Backend", "Build", "Environment", "hookimpl"]
