"""Writes a failure as a folder that needs only the framework and NumPy: a script, its arrays and the backend."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from tensorparity._explaining import script_folder
from tensorparity._explaining.replay import Failure
from tensorparity._explaining.script_folder import Destination
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.guarded import guarded
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.process.remote import siblings
from tensorparity._subjects.variant import Variant
from tensorparity_core.argument_files import holds_arrays
from tensorparity_core.array_files import Array
from tensorparity_core.expected import PEAK, THRESHOLD, Expectation
from tensorparity_specs.internal.evaluation import SINGLE, differentiable


def write(destination: Destination, failure: Failure, launch: Launch, variant: Variant, timeout: float) -> Path:
    """Returns the script's path."""
    instance, arguments = failure.instance, failure.outcome.arguments or {}
    gradient = instance.differentiates
    expectation = failure.outcome.expectation or Expectation({})
    if gradient and not expectation.outputs:  # the call failed, and the script needs its cotangents
        expectation = SpecOracle(instance.spec, device=variant.device).expect(arguments, instance.dtype, gradient)

    arrays: dict[str, Array] = {}

    def source(value: Any, path: str) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{name!r}: {source(item, f'{path}/{name}')}" for name, item in value.items()) + "}"
        if holds_arrays(value):
            items = "".join(f"{source(item, f'{path}/{index}')}, " for index, item in enumerate(value))
            return f"({items})" if isinstance(value, tuple) else f"[{items}]"
        if not isinstance(value, np.ndarray):
            return repr(value)
        arrays[path] = value.astype(np.float32) if value.dtype.name == "bfloat16" else value
        return f"tensor({path!r}, {value.dtype.name!r})"

    for name, expected in expectation.outputs.items():
        parts = {"expected": expected.value, "noise": expected.noise, "judged": expected.judged}
        arrays |= {f"{part}/{name}": array for part, array in parts.items() if array is not None}
    wrt = list(differentiable(instance.spec, arguments)) if gradient else []
    module, files = _backend_files(launch)
    return script_folder.write(
        destination,
        "repro.py.jinja",
        arrays,
        files,
        case=re.sub(r"[^\w/.=+-]", "?", instance.id),  # a run folder can name a case anything
        module=repr(module),
        device=repr(variant.device),
        environment=repr(launch.env),
        added=launch.added_modules().get(instance.spec.name),
        port=bool(launch.port),
        frameworks=registry.frameworks(),
        spec=instance.spec.name,
        arguments={repr(name): source(value, name) for name, value in arguments.items()},
        wrt=wrt,
        lists=sorted({name.partition("/")[0] for name in wrt if name not in arguments}),
        cotangents=source(expectation.cotangents.get(SINGLE, expectation.cotangents), "cotangent"),
        outputs={
            name: e.dtype
            for name, e in expectation.outputs.items()
            if name in failure.outcome.outputs or not e.optional
        },
        status=failure.outcome.status,
        symptom=failure.outcome.verdict.symptom,
        threshold=THRESHOLD,
        peak=PEAK,
        single=SINGLE,
        timeout=timeout + variant.compile_timeout * variant.must_compile,
        switch=variant.switch,
        full_precision=variant.at_full_precision,
    )


def lacks(script: Path, launch: Launch, timeout: float) -> str | None:
    """Tries the script, for a module or data file that the copy of the backend lacks."""
    with guarded([launch.python, "-B", str(script)], os.environ) as running:
        with contextlib.suppress(subprocess.TimeoutExpired):
            running.process.wait(timeout)
        last = running.output().rpartition("\n")[2]
    return last if last.startswith(("ModuleNotFoundError", "ImportError", "FileNotFoundError")) else None


def _backend_files(launch: Launch) -> tuple[str, dict[str, bytes]]:
    """The module to import, and a copy of its code under backend/."""
    module, sources = launch.sources()
    files = {"_siblings.py": Path(siblings.__file__).read_bytes()} if launch.port else {}
    for name, (file, content) in {**sources, **launch.siblings()}.items():
        # A plain folder has no __init__.py to copy, and plugin.py imports the host.
        if os.path.exists(file) and (launch.port or not name.endswith(".plugin")):
            ending = "/__init__.py" if file.endswith("__init__.py") else ".py"
            files[f"backend/{name.replace('.', '/')}{ending}"] = content
    return module, files
