"""A call's arguments as one array file, whose digest tells whether two runs had the same inputs."""

from typing import Any

import numpy as np

from tensorparity_core import array_files
from tensorparity_core.array_files import Array


def holds_arrays(value: Any) -> bool:
    """Whether it is a list or tuple with arrays in it."""
    if not isinstance(value, list | tuple):
        return False
    return any(isinstance(item, np.ndarray) or holds_arrays(item) for item in value if not isinstance(item, str))


def dump_arguments(arguments: dict[str, Any]) -> bytes:
    arrays: dict[str, Array] = {}

    def outline(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {"dict": {name: outline(item, f"{path}/{name}".lstrip("/")) for name, item in value.items()}}
        if holds_arrays(value):
            return {
                "tuple" if isinstance(value, tuple) else "list": [
                    outline(item, f"{path}/{index}") for index, item in enumerate(value)
                ]
            }
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        return {"value": value.item() if isinstance(value, np.generic) else value}

    notes = outline(arguments, "")
    return array_files.dumps(arrays, notes)


def load_arguments(content: bytes) -> dict[str, Any]:
    arrays, notes = array_files.loads(content)

    def fill(outline: dict[str, Any]) -> Any:
        if "dict" in outline:
            return {name: fill(item) for name, item in outline["dict"].items()}
        for kind in (list, tuple):
            if kind.__name__ in outline:
                return kind(map(fill, outline[kind.__name__]))
        return arrays[outline["array"]].copy() if "array" in outline else outline["value"]

    return dict(fill(notes))
