"""What a backend says about itself once it is imported."""

import difflib
from collections.abc import Iterable, Iterator

import msgspec

OPTIONAL_FUNCTIONS = {  # called with positional arguments
    "to_native": ("array", "dtype", "device"),
    "from_native": ("tensor",),
    "gradients": ("function", "arguments", "wrt", "cotangents"),
    "devices": (),
    "setup": ("device",),
    "supports": ("spec", "dtype", "device"),
    "versions": (),
    "disable_tf32": (),
    "device_of_output": ("tensor",),
    "trace_kernels": (),
}


class Hello(msgspec.Struct, frozen=True):
    python: str
    versions: dict[str, str]
    devices: list[str]
    functions: list[str]
    defined: list[str]  # the functions written in the backend itself, rather than imported from a library
    parameters: dict[str, list[tuple[str, str, bool]]]  # of those we call: name, kind, and whether it has a default
    native_ops: dict[str, str] | None
    dtypes: dict[str, list[str]]  # by spec
    native_kernels: dict[str, list[str]] = {}
    shadowed: list[str] = []  # the specs whose outside implementation is ignored, as it has its own
    used: list[str] = []  # of `defined`, those that its own code refers to
    files: dict[str, int] = {}  # when each was last changed: its folders of packages, and the modules outside them


def near_misses(backend: str, hello: Hello, specs: Iterable[str]) -> Iterator[str]:
    for spec in hello.shadowed:
        yield f"{backend} has its own {spec}, so the Implementation of it is ignored. Rename that spec, or remove it."
    wanted = [*specs, *OPTIONAL_FUNCTIONS]
    missing = [name for name in wanted if name not in hello.functions]
    for name in hello.defined:
        if name in wanted or name in hello.used or name.startswith("_"):
            continue
        near = difflib.get_close_matches(name.lower(), missing, n=1, cutoff=0.8)
        near = near or [other for other in missing if sorted(other) == sorted(name.lower())]  # letters swapped
        if near:
            yield f"{backend} defines {name}, which is never called. Did you mean {near[0]}?"
