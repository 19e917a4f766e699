"""Estimates the memory and the disk that a comparison needs, and refuses one that would not fit."""

import math
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tensorparity._judge.models import precision
from tensorparity._subjects.environments import machine
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.plugins.declarations import ModelLoader
from tensorparity._workloads.models.finding import companions
from tensorparity_core.errors import UsageError
from tensorparity_core.text import gigabytes, listed

_BESIDE = 2e9  # bytes for the frameworks, the activations and the outputs of large models


def of_model(path: Path, loader: ModelLoader) -> float:
    """In bytes. Of a folder only the safetensors files count, since it may hold the same model in other formats."""
    home = path if path.is_dir() else path.parent
    files = {
        *(path.glob("*.safetensors") if path.is_dir() else [path]),
        *(home / own for own in companions(path, loader)),
    }
    sharded = {file for file in files if file.name.startswith("model") and file.suffix == ".safetensors"}
    return loader.copies * sum(file.stat().st_size for file in (path.is_dir() and sharded) or files if file.is_file())


def refuse_past_memory(needs: Mapping[str, float]) -> None:
    """`needs` holds those of the models that run on this machine, by their words."""
    total = sum(needs.values()) + min(sum(needs.values()), _BESIDE)
    if total > (memory := machine.memory()):
        parts = listed(f"{gigabytes(need)} for {word}" for word, need in needs.items() if need >= 5e7)
        fewer = "Name one target at a time, use" if len(needs) > 2 else "Use"
        raise UsageError(
            f"This needs about {gigabytes(total)} of memory, with {parts}, and this machine has "
            f"{gigabytes(memory)}. {fewer} a larger machine, or convert a copy of the model with only a few layers."
        )


def refuse_past_disk(source: Loaded, target: Loaded) -> None:
    """A quantised target's weights wait on the disk in float32. Raises Failed and Died too."""
    need = 4 * sum(map(math.prod, source.side.ask("weight_shapes")["shapes"]))
    free = shutil.disk_usage(tempfile.gettempdir()).free
    if need > free and (precision.INTEGERS, "dtype") in precision.signs([], target.side.weights, {}):
        raise UsageError(
            f"Checking the weights of {target.word} needs {gigabytes(need)} in {tempfile.gettempdir()}, and "
            f"{gigabytes(free)} are free there. Set TMPDIR to a folder on a larger disk."
        )
