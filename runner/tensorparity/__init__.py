"""Do these deep-learning frameworks compute the same thing? `__all__` and `tensorparity.testing` are public."""

import importlib
from typing import TYPE_CHECKING

from tensorparity._subjects.plugins.declarations import Backend, Build, Environment, Implementation, ModelLoader
from tensorparity._subjects.plugins.hooks import hookimpl
from tensorparity_core.errors import UsageError

__all__ = [
    "Backend",
    "Build",
    "Environment",
    "Implementation",
    "LoadedModel",
    "LoaderModule",
    "ModelLoader",
    "Report",
    "Result",
    "UsageError",
    "assert_same",
    "compare",
    "exit_status",
    "hookimpl",
    "run",
]

if TYPE_CHECKING:
    from tensorparity._api import compare, run
    from tensorparity._asserting import assert_same
    from tensorparity._subjects.process.remote.models.contract import LoadedModel, LoaderModule
    from tensorparity_reports.results.model import Report, Result
    from tensorparity_reports.results.verdict import exit_status
else:
    # On first use, so that importing a plugin or printing --help does not load the whole runner.
    _LAZY = {
        "assert_same": "tensorparity._asserting",
        "compare": "tensorparity._api",
        "run": "tensorparity._api",
        "LoadedModel": "tensorparity._subjects.process.remote.models.contract",
        "LoaderModule": "tensorparity._subjects.process.remote.models.contract",
        "Report": "tensorparity_reports.results.model",
        "Result": "tensorparity_reports.results.model",
        "exit_status": "tensorparity_reports.results.verdict",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)
