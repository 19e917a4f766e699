"""Answers the host's calls from a backend module. docs/backends.md is the contract."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import inspect
import platform
import signal
import sys
import time
import traceback
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import surroundings, wire

_LARGEST_OUTPUT = 2**28  # bytes
_PLAIN = (np.ndarray, np.generic, bool, int, float, list)
_DLPACK_HOST = (1, 3, 11)  # the CPU's memory, pinned or not


class Malformed(Exception):
    """The function returned something other than arrays."""


class Adapter:
    """A backend module on one device, with the defaults for the optional names."""

    def __init__(self, module: Any, device: str) -> None:
        self.module = module
        self.device = device

    def to_native(self, array: Any, dtype: str) -> Any:
        return self.module.to_native(array, dtype, self.device) if hasattr(self.module, "to_native") else array

    def from_native(self, tensor: Any) -> tuple[Any, str]:
        """A NumPy array, and the name of the tensor's dtype."""
        if tensor is None or isinstance(tensor, (tuple, Mapping, str)):
            raise Malformed(f"{'None' if tensor is None else 'a ' + type(tensor).__name__} in place of an array")
        plain = isinstance(tensor, _PLAIN)
        converted = tensor if plain or not hasattr(self.module, "from_native") else self.module.from_native(tensor)
        array, dtype = converted if isinstance(converted, tuple) else (converted, None)
        try:
            array = np.asarray(array)
        except Exception as error:
            raise Malformed(f"a {type(tensor).__name__} that NumPy cannot read ({error}); define from_native") from None
        if (array.dtype.kind not in "biuf" or array.itemsize > 8) and array.dtype.name != "bfloat16":
            raise Malformed(f"a {type(tensor).__name__} of dtype {array.dtype}, which no spec has")
        if array.nbytes > _LARGEST_OUTPUT:
            raise Malformed(f"an array of shape {array.shape}, above the limit of {_LARGEST_OUTPUT >> 20} MB")
        return array, dtype or wire.dtype_name(array.dtype)

    def supports(self, spec: str, dtype: str) -> bool:
        if hasattr(self.module, "supports"):
            convertible = dtype != "bfloat16" or hasattr(self.module, "to_native")
            return convertible and bool(self.module.supports(spec, dtype, self.device))
        return dtype != "bfloat16"

    def device_of(self, tensor: Any) -> str | None:
        if hasattr(self.module, "device_of_output"):
            return str(self.module.device_of_output(tensor))
        if not isinstance(tensor, _PLAIN):  # a NumPy array may be a copy of what a GPU computed
            with contextlib.suppress(Exception):
                return "cpu" if int(tensor.__dlpack_device__()[0]) in _DLPACK_HOST else "cuda"
        return "cpu" if self.device == "cpu" else None

    def call(self, spec: str, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> tuple[Any, list[Any]]:
        """The result, and the kernels that ran with their devices."""
        function = getattr(self.module, spec)
        with getattr(self.module, "trace_kernels", contextlib.nullcontext)() as kernels:
            result = self.module.gradients(function, arguments, wrt, cotangents) if wrt else function(**arguments)
        return result, sorted({(_text(str(name)), str(device)) for name, device in kernels or ()})


class Server:
    def __init__(self, request: dict[str, Any]) -> None:
        faulthandler.enable(2)
        self._request = request
        # A framework's import makes a million objects that never die, and the collector would keep visiting them.
        gc.disable()
        self._adapter = Adapter(importlib.import_module(request["module"]), request["device"])
        gc.freeze()
        gc.enable()
        self._resident: dict[str, Any] = {}
        self._checksums: dict[str, int] = {}  # of the resident tensors that no call has had yet

    def hello(self) -> dict[str, Any]:
        module, device = self._adapter.module, self._adapter.device
        try:
            devices = [str(name) for name in module.devices()] if hasattr(module, "devices") else ["cpu"]
            if device in devices and hasattr(module, "setup"):
                module.setup(device)
            if device in devices and hasattr(module, "disable_tf32") and not self._request["tf32"]:
                module.disable_tf32()
        except NotImplementedError as error:
            return {"unavailable": _text(str(error)) or "It raised NotImplementedError while starting."}
        versions = {**(module.versions() if hasattr(module, "versions") else {}), "numpy": np.__version__}
        functions = [name for name in dir(module) if callable(getattr(module, name, None))]
        functions = [name for name in functions if not isinstance(getattr(module, name), np.ufunc)]  # from a * import
        native = getattr(module, "NATIVE_OPS", None)
        return {
            "python": platform.python_version(),
            "versions": {str(name): str(version) for name, version in versions.items()},
            "devices": devices,
            "functions": functions,
            "defined": [name for name in functions if self._is_its_own(getattr(module, name))],
            "used": sorted(surroundings.names_used(self._request["sources"][module.__name__][1]) & set(functions)),
            "files": surroundings.files(self._request["sources"]),
            "parameters": dict(_parameters(module, [n for n in functions if n in self._request["called"]])),
            "native_ops": None if native is None else {str(spec): str(op) for spec, op in native.items()},
            "native_kernels": {
                str(spec): [patterns] if isinstance(patterns, str) else list(map(str, patterns))
                for spec, patterns in getattr(module, "NATIVE_KERNELS", {}).items()
            },
            "dtypes": {
                spec: [dtype for dtype in dtypes if self._adapter.supports(spec, dtype)]
                for spec, dtypes in self._request["dtypes"].items()
                if spec in functions and device in devices
            },
        }

    def _is_its_own(self, function: Any) -> bool:
        packages = {
            str(name).partition(".")[0] for name in (getattr(function, "__module__", ""), self._request["module"])
        }
        return len(packages) == 1

    def answer(self, request: bytes) -> bytes:
        call = wire.unpack(request)
        # Just before the host gives up, write down where we are stuck.
        faulthandler.dump_traceback_later(call["timeout"] * 0.9, file=2)
        signal.alarm(int(call["timeout"]) + 30)  # for when the host is cut off and cannot end us
        started = time.perf_counter()
        try:
            reply = self._keep(call) if "keep" in call else self._compute(call)
        except Malformed as error:
            reply = {"outcome": "malformed", "message": _text(f"returned {error}")}
        except BaseException as error:  # sys.exit() and reading stdin are the function's errors too
            unsupported = isinstance(error, NotImplementedError)
            reply = {
                "outcome": "unsupported" if unsupported else "raised",
                "exception": type(error).__name__,
                "message": _text(str(error).strip())[:2000],
                "log": "" if unsupported else _traceback(error),
            }
        signal.alarm(0)
        faulthandler.cancel_dump_traceback_later()
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        return wire.pack({**reply, "seconds": time.perf_counter() - started})

    def _keep(self, call: dict[str, Any]) -> dict[str, Any]:
        """Takes a part of an argument that stays for later calls."""
        if call["first"]:
            self._resident, self._checksums = {}, {}
        for name, tensor in wire.convert(call["keep"], self._adapter.to_native).items():
            self._resident[name], self._checksums[name] = tensor, self._checksum(tensor)
        return {"outcome": "returned"}

    def _checksum(self, tensor: Any) -> int:
        return zlib.crc32(np.ascontiguousarray(self._adapter.from_native(tensor)[0]).view(np.uint8).data)

    def _compute(self, call: dict[str, Any]) -> dict[str, Any]:
        adapter = self._adapter
        arguments = wire.convert(call["arguments"], adapter.to_native)
        given = list(_arrays(call["arguments"], arguments))
        if call["resident"]:
            arguments[call["resident"]] = dict(self._resident)
        dicts = {name: (value, dict(value)) for name, value in arguments.items() if isinstance(value, dict)}
        cotangents = wire.convert(call["cotangents"], adapter.to_native)
        result, kernels = adapter.call(call["spec"], arguments, call["wrt"], cotangents)
        named = result.items() if isinstance(result, Mapping) else [(call["single"], result)]
        outputs = {str(name): wire.Sent(*adapter.from_native(tensor)) for name, tensor in named}
        changed = [name for name, sent, tensor in given if not self._unchanged(sent, tensor)]
        changed += [name for name, (after, before) in dicts.items() if _identities(after) != _identities(before)]
        if call["resident"]:  # after their first call only: reading them all takes about as long as a call
            checksums, self._checksums = self._checksums, {}
            changed += [name for name, before in checksums.items() if self._checksum(self._resident[name]) != before]
        devices = sorted({device for _, tensor in named for device in [adapter.device_of(tensor)] if device})
        return {"outcome": "returned", "outputs": outputs, "changed": changed, "devices": devices, "kernels": kernels}

    def _unchanged(self, sent: wire.Sent, tensor: Any) -> bool:
        # By value, because converting may widen an integer or rewrite a NaN's bits.
        before, after = sent.array, self._adapter.from_native(tensor)[0]
        if before.shape != after.shape:
            return False
        if before.dtype == after.dtype and before.tobytes() == after.tobytes():
            return True
        return bool(((after == before.astype(after.dtype)) | ((before != before) & (after != after))).all())


def _identities(tensors: dict[str, Any]) -> dict[str, int]:
    return {name: id(tensor) for name, tensor in tensors.items()}


def _parameters(module: Any, names: list[str]) -> Iterator[tuple[str, list[tuple[str, str, bool]]]]:
    for name in names:
        with contextlib.suppress(TypeError, ValueError):  # a compiled function may have no signature
            parameters = inspect.signature(getattr(module, name)).parameters.values()
            yield name, [(p.name, p.kind.name, p.default is not p.empty) for p in parameters]


def _arrays(sent: dict[str, Any], converted: dict[str, Any]) -> Iterator[tuple[str, wire.Sent, Any]]:
    for name, value in sent.items():
        if isinstance(value, dict):
            yield from _arrays(value, converted[name])
        elif isinstance(value, wire.Sent):
            yield name, value, converted[name]


def _traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return _text("".join(traceback.format_exception(type(error), error, frames)))[-4000:]


def _text(text: str) -> str:
    """Without the lone surrogates that cannot be sent."""
    return text.encode(errors="replace").decode()
