"""Answers the host's calls from a backend module."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import platform
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import answering, surroundings, wire
from .adapter import Adapter, sendable
from .compiling import Witnesses


class Server:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        with answering.starting():
            module = importlib.import_module(request["module"])
            self._adapter = Adapter(module, request["variant"], request["added"])
        self._witnesses = Witnesses(request, module)
        self._modules = 0  # how many were imported when the host was last told
        self._resident: dict[str, Any] = {}
        self._checksums: dict[str, int] = {}  # of the resident tensors that no call has had yet

    def hello(self) -> dict[str, Any]:
        module, device = self._adapter.module, self._adapter.device
        try:
            devices = [str(name) for name in module.devices()] if hasattr(module, "devices") else ["cpu"]
            if device in devices and hasattr(module, "setup"):
                module.setup(device)
            if (
                device in devices
                and hasattr(module, "disable_tf32")
                and self._request["variant"]["precision"] == "full"
            ):
                module.disable_tf32()
        except NotImplementedError as error:
            return {"unavailable": sendable(str(error)) or "It raised NotImplementedError while starting."}
        versions = {**(module.versions() if hasattr(module, "versions") else {}), "numpy": np.__version__}
        functions = [name for name in dir(module) if callable(getattr(module, name, None))]
        functions = [name for name in functions if not isinstance(getattr(module, name), np.ufunc)]  # from a * import
        functions += self._adapter.added
        package = self._request["module"].partition(".")[0]
        defined = [name for name in functions if _package_of(self._adapter.function(name)) == package]
        native = None if getattr(module, "NATIVE_OPS", None) is None else self._adapter.table("NATIVE_OPS")
        return {
            "python": platform.python_version(),
            "versions": {str(name): str(version) for name, version in versions.items()},
            "devices": devices,
            "functions": functions,
            "defined": defined,
            "files": self._files(),
            "shadowed": [spec for spec in self._request["added"] if spec not in self._adapter.added],
            "used": sorted(surroundings.names_used(self._request["sources"][module.__name__][1]) & set(functions)),
            "parameters": dict(
                _parameters(self._adapter, [n for n in functions if n in (*self._request["called"], *defined)])
            ),
            "native_ops": None if native is None else {str(spec): str(op) for spec, op in native.items()},
            "native_kernels": {
                str(spec): [patterns] if isinstance(patterns, str) else list(map(str, patterns))
                for spec, patterns in self._adapter.table("NATIVE_KERNELS").items()
            },
            "dtypes": {
                spec: [dtype for dtype in dtypes if self._adapter.supports(spec, dtype)]
                for spec, dtypes in self._request["dtypes"].items()
                if spec in functions and device in devices
            },
        }

    def answer(self, request: bytes) -> bytes:
        call = wire.unpack(request)
        with self._witnesses.extending(call):
            reply = answering.answer(
                call["timeout"], lambda: self._keep(call) if "keep" in call else self._compute(call)
            )
        return wire.pack({**reply, "files": self._files()})

    def _files(self) -> dict[str, int]:
        """Nothing, unless a module has been imported since the last answer, as a function may do."""
        before, self._modules = self._modules, len(sys.modules)
        return surroundings.files(self._request["sources"]) if before != self._modules else {}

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
        holders = {name: (value, _identities(value)) for name, value in arguments.items() if _holds_tensors(call, name)}
        cotangents = wire.convert(call["cotangents"], adapter.to_native)
        adapter.in_mode(call["spec"])  # first, because it may be what turns to a compiler
        watched = self._witnesses.present()
        with self._witnesses.tracing(adapter.function(call["spec"])) as compiling:
            result, kernels = adapter.call(call["spec"], arguments, call["wrt"], cotangents)
        if self._witnesses.present() != watched:  # it first turned to a compiler in this call, which nobody saw
            return self._compute(call)
        named = result.items() if isinstance(result, Mapping) else [(call["single"], result)]
        outputs = {str(name): wire.Sent(*adapter.from_native(tensor)) for name, tensor in named}
        changed = [name for name, sent, tensor in given if not self._unchanged(sent, tensor)]
        changed += [name for name, (value, before) in holders.items() if _identities(value).keys() != before.keys()]
        if call["resident"]:  # after their first call only: reading them all takes about as long as a call
            checksums, self._checksums = self._checksums, {}
            changed += [name for name, before in checksums.items() if self._checksum(self._resident[name]) != before]
        devices = sorted({device for _, tensor in named for device in [adapter.device_of(tensor)] if device})
        evidence = {"devices": devices, "kernels": kernels, "compiling": compiling}
        evidence["must_compile"] = self._request["variant"]["must_compile"]
        return {"outcome": "returned", "outputs": outputs, "changed": changed, **evidence}

    def _unchanged(self, sent: wire.Sent, tensor: Any) -> bool:
        # By value, because converting may widen an integer or rewrite a NaN's bits.
        before, after = sent.array, self._adapter.from_native(tensor)[0]
        if before.shape != after.shape:
            return False
        if before.dtype == after.dtype and before.tobytes() == after.tobytes():
            return True
        return bool(((after == before.astype(after.dtype)) | ((before != before) & (after != after))).all())


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _items(value: Any) -> list[tuple[Any, Any]]:
    return list(value.items() if isinstance(value, dict) else enumerate(value))


def _holds_tensors(call: dict[str, Any], name: str) -> bool:
    return (
        name == call["resident"]
        or isinstance(call["arguments"][name], dict)
        or wire.holds_arrays(call["arguments"][name])
    )


def _identities(holder: Any) -> dict[tuple[Any, int], Any]:
    """Its keys say which tensor is in which place. Its values keep those tensors alive, so that no id is reused."""
    return {(place, id(tensor)): tensor for place, tensor in _items(holder)}


def _parameters(adapter: Adapter, names: list[str]) -> Iterator[tuple[str, list[tuple[str, str, bool]]]]:
    for name in names:
        with contextlib.suppress(TypeError, ValueError):  # a compiled function may have no signature
            parameters = inspect.signature(adapter.function(name)).parameters.values()
            yield name, [(p.name, p.kind.name, p.default is not p.empty) for p in parameters]


def _arrays(sent: Any, converted: Any, holder: str = "") -> Iterator[tuple[str, wire.Sent, Any]]:
    """Each array of a call with its name, as it was sent and as the function gets it."""
    for place, value in _items(sent):
        name = place if isinstance(place, str) else f"{holder}[{place}]"
        if isinstance(value, dict) or wire.holds_arrays(value):
            yield from _arrays(value, converted[place], name)
        elif isinstance(value, wire.Sent):
            yield name, value, converted[place]
