"""Runs confirmation scripts in a backend's interpreter, each in a process of its own. Exits 1 if any fails.

Importing a framework takes longer than most scripts, so it is imported once, and the scripts run in forks.

    python confirm.py SCRIPT...
"""

import importlib
import os
import re
import runpy
import sys
import traceback
from pathlib import Path

FRAMEWORKS = "torch|tensorflow|keras|paddle|mindspore|jax|flax|onnxruntime|onnx"


def passes(script):
    for framework in re.findall(rf"^(?:import|from) ({FRAMEWORKS})\b", script.read_text(), re.MULTILINE):
        importlib.import_module(framework)
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        sys.argv = [str(script)]
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        os._exit(bool(stop.code))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


failed = [name for name in sys.argv[1:] if not passes(Path(name))]
sys.exit(f"Not confirmed: {failed}" if failed else 0)
