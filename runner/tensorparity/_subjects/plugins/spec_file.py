"""Loads a spec that is a single file, as `-s my_spec.py` names it."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from tensorparity_core.errors import UsageError


def load(path: Path) -> ModuleType:
    """The file as a module. It can import the modules beside it, where no installed one has their name."""
    if not path.is_file():
        raise UsageError(f"The spec {path} does not exist. Give the path of a .py file, or a spec's name.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(f"_tensorparity_spec_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        # From source, because cached bytecode misses an edit that keeps the file's size within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" (line {lines[-1]})" if lines else ""
        problem = f"{type(error).__name__}: {error}{where}"
        raise UsageError(f"Loading the spec {path} failed with {problem}. Fix that and run again.") from error
    return module
