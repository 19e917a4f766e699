"""Imports OpenVINO, reads a model's two files, and compiles graphs. Take `ov` from here."""

from __future__ import annotations

import functools
import re
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

# Importing OpenVINO sends a usage event to Intel, unless this package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402

__all__ = ["ov"]

DTYPES = {"f32": "float32", "f64": "float64", "f16": "float16", "bf16": "bfloat16", "boolean": "bool"}
# It also turns off the rounding of activations beside quantised weights, and that of the cache.
EXACT = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
_AGAIN = "Save or download the .xml and its .bin again."


@functools.cache
def core() -> Any:
    found = ov.Core()
    found.set_property("CPU", {"ENABLE_CPU_PINNING": False})  # the other model needs the cores too
    return found


def precision(settings: dict[str, str]) -> str:
    """The dtype that this CPU computes in under these settings."""
    wanted = settings.get("INFERENCE_PRECISION_HINT")
    if wanted is None:
        return dtype_of(core().get_property("CPU", "INFERENCE_PRECISION_HINT"))
    is_native = {"f16": "FP16", "bf16": "BF16"}.get(wanted) in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return DTYPES[wanted] if is_native else "float32"


def dtype_of(kind: Any) -> str:
    name = kind.get_type_name()
    return DTYPES.get(name) or re.sub(r"^(u?)i?(?=\d)", r"\1int", name)


def start(graph: Any, settings: dict[str, str]) -> Any:
    return core().compile_model(graph, "CPU", settings).create_infer_request()


def read(path: Path) -> Any:
    _check_files(path, path.with_suffix(".bin"))
    try:
        return core().read_model(path)
    except RuntimeError as error:
        if unknown := re.search(r"Cannot create (\S+) layer", str(error)):
            raise NotImplementedError(
                f"{path} has the op {unknown[1]}, which OpenVINO {ov.__version__.partition('-')[0]} does not know. "
                "If it is an extension's, write a .py file whose model() adds that to a Core and returns "
                "core.read_model(...). If it is newer, name a newer OpenVINO with --python."
            ) from error
        raise NotImplementedError(f"OpenVINO cannot read {path}: {reason(error)}. {_AGAIN}") from error


def reason(error: Exception) -> str:
    """Its messages begin with the places in its own source that they passed."""
    return str(error).strip().splitlines()[-1].rstrip(".")


def _check_files(path: Path, weights: Path) -> None:
    """OpenVINO itself says the same of a missing file and of a truncated one."""
    try:
        net = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise NotImplementedError(f"{path} is truncated or is not XML ({error}). {_AGAIN}") from error
    if net.tag != "net":
        raise NotImplementedError(f"{path} is no OpenVINO model. Name the .xml that openvino.save_model wrote.")
    stored = [data.attrib for data in net.iterfind(".//layer[@type='Const']/data")]
    needed = max((int(data["offset"]) + int(data["size"]) for data in stored), default=0)
    if needed and not weights.is_file():
        raise NotImplementedError(f"{path} keeps its weights in {weights.name}, which is missing. Put it beside it.")
    if needed and (size := weights.stat().st_size) < needed:
        raise NotImplementedError(
            f"{weights} has {size:,} bytes, and {path.name} reads {needed:,}. It is truncated, or it belongs to "
            f"another model. {_AGAIN}"
        )
