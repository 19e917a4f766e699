"""What a backend says about itself once it is imported."""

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
    "compile_function": ("function",),
    "eager_function": ("function",),
    "trace_compiling": ("function",),
}


class Hello(msgspec.Struct, frozen=True):
    python: str
    versions: dict[str, str]
    devices: list[str]
    functions: list[str]
    defined: list[str]  # the functions written in the backend itself, rather than imported from a library
    parameters: dict[str, list[tuple[str, str, bool]]]  # by function: name, kind, and whether it has a default
    native_ops: dict[str, str] | None
    dtypes: dict[str, list[str]]  # by spec
    native_kernels: dict[str, list[str]] = {}
    shadowed: list[str] = []  # the specs whose outside implementation is ignored, as it has its own
    used: list[str] = []  # of `defined`, those that its own code refers to
    files: dict[str, int] = {}  # when each was last changed: its folders of packages, and the modules outside them
