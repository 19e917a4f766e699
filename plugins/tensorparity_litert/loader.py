"""The model loader for .tflite files. A target runs with LiteRT's usual delegate, and a source without."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from . import flat_files, unrounding
from .flat_files import FlatFile, dtype, is_quantised


def versions() -> dict[str, str]:
    return {"ai-edge-litert": metadata.version("ai-edge-litert")}


def load(path: str, device: str) -> Tflite:
    model = Tflite(flat_files.read(path))
    try:
        model.interpreter(traced=False).allocate_tensors()
    except (RuntimeError, ValueError) as error:
        _refuse_unknown_ops(path, str(error))
    return model


def _refuse_unknown_ops(path: str, complaint: str) -> None:
    """Any other complaint may be about the shapes that the file was saved with, and then a call shows it."""
    if "Select TensorFlow op" in complaint or re.search(r"custom op: Flex", complaint):
        raise NotImplementedError(
            f"{path} has ops of TensorFlow itself, which LiteRT runs only with its Flex delegate. Convert it without "
            "SELECT_TF_OPS, or write a .py file whose model() returns a function that runs it with that delegate."
        )
    if custom := re.search(r"unresolved custom op: ([^\s.]+)", complaint):
        raise NotImplementedError(
            f"{path} has the custom op {custom[1]}, which LiteRT does not know. Write a .py file whose model() "
            "returns a function that runs it on an InterpreterWithCustomOps."
        )
    if re.search("Didn't find op|out of range|not a valid Flatbuffer|Invalid Flatbuffer", complaint, re.IGNORECASE):
        step = "If it is newer than this LiteRT, name a newer one with --python. Or else convert it again."
        raise NotImplementedError(f"LiteRT cannot load {path}: {complaint.splitlines()[0].rstrip('.')}. {step}")


class Tflite:
    """It takes and returns floats, also where the file's ends are quantised."""

    device = "cpu"

    def __init__(self, file: FlatFile) -> None:
        self._file = file
        self._delegates = True
        self._is_source = False
        self._interpreters: dict[tuple[bool, bool], Any] = {}  # by whether each delegates, and whether it is traced
        self._recorder: Any = None

    @property
    def inputs(self) -> list[dict[str, Any]]:
        found = []
        for name, number in self._file.inputs.items():
            tensor = self._file.graph.tensors[number]
            if dtype(tensor) == "string":
                raise NotImplementedError(f"its input {name} is text. Convert the part that takes numbers")
            sizes = flat_files.shape(tensor) if tensor.shapeSignature is None else map(int, tensor.shapeSignature)
            own = "float32" if is_quantised(tensor) else dtype(tensor)
            found.append({"name": name, "dtype": own, "shape": [n if n >= 0 else None for n in sizes], "loose": True})
        return found

    @property
    def dtype(self) -> str:
        return "float16" if "float16" in map(dtype, self._file.graph.tensors) else "float32"

    @property
    def notes(self) -> list[str]:
        file, tensors = self._file, self._file.graph.tensors
        stored = [own for own in tensors if file.stored(own) is not None]
        narrow = Counter(dtype(own) for own in stored if is_quantised(own) or dtype(own) == "float16")
        notes = [f"holds {number:,} of its constants in {own}." for own, number in narrow.most_common()]
        if ends := [
            name for name, number in [*file.inputs.items(), *file.outputs.items()] if is_quantised(tensors[number])
        ]:
            notes.append(f"has codes for {', '.join(ends)}, which were converted with the file's own scales.")
        if file.signature and file.model.signatureDefs[1:]:
            notes.append(f"has several signatures, and only {file.signature.signatureKey.decode()} is checked.")
        return notes

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        file, tensors = self._file, self._file.graph.tensors
        interpreter = self.interpreter(traced=bool(self._recorder))
        codes = {name: flat_files.to_codes(tensors[number], inputs[name]) for name, number in file.inputs.items()}
        if file.signature:
            interpreter.get_signature_runner(file.signature.signatureKey.decode())(**codes)
        else:
            for name, number in file.inputs.items():
                interpreter.resize_tensor_input(number, codes[name].shape)
            interpreter.allocate_tensors()
            for name, number in file.inputs.items():
                interpreter.set_tensor(number, codes[name])
            interpreter.invoke()
        if self._recorder:
            self._report(interpreter, inputs)
        if self._has_state:  # resetting its variables would miss those that are resources
            self._interpreters = {}
        return {name: self._floats(interpreter, number) for name, number in file.outputs.items()}

    def interpreter(self, traced: bool) -> Any:
        """A delegate keeps its inner tensors to itself."""
        if (key := (self._delegates and not traced, traced)) not in self._interpreters:
            kernels = OpResolverType.AUTO if key[0] else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            self._interpreters[key] = Interpreter(
                model_content=bytes(self._file.content),
                num_threads=int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 1),
                experimental_op_resolver_type=kernels,
                # Without a delegate, LiteRT has been seen to reuse the memory of a tensor that is still needed.
                experimental_preserve_all_tensors=traced or self._is_source,
            )
        return self._interpreters[key]

    def weights(self) -> dict[str, Any]:
        return dict(self._weights.values())

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        """The arrays are the file's own bytes, of which each interpreter has a copy."""
        self._interpreters = {}

    def highest_ids(self) -> dict[str, int]:
        origins, found = {number: name for name, number in self._file.inputs.items()}, dict[str, int]()
        for op in self._file.graph.operators:
            name = self._file.op_name(op)
            if name in ("GATHER", "EMBEDDING_LOOKUP"):
                table, ids = op.inputs[:: 1 if name == "GATHER" else -1]
                if ids in origins:
                    found.setdefault(origins[ids], flat_files.shape(self._file.graph.tensors[table])[0])
            elif known := [origins[number] for number in op.inputs if number in origins]:
                origins.update({n: known[0] for n in op.outputs if "int" in dtype(self._file.graph.tensors[n])})
        return found

    def as_source(self) -> None:
        self._delegates, self._is_source = False, True
        self._rewrite(dequantising=False)

    def convert(self, dtype: str) -> None:
        if dtype != self.dtype:
            raise NotImplementedError(f"LiteRT computes as the file's weights are stored, not in {dtype}")

    def compile(self, wanted: bool) -> None:
        self._delegates = wanted

    def unround(self, cap: float | None) -> dict[str, Any]:
        steps = self._rewrite(dequantising=True)
        return {self._weights[number][0]: step for number, step in steps.items() if number in self._weights}

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        self._recorder = recorder
        try:
            yield
        finally:
            self._recorder = None

    def _rewrite(self, dequantising: bool) -> dict[int, Any]:
        self._file, steps = unrounding.unrounded(self._file, dequantising)
        self._interpreters = {}
        vars(self).pop("_weights", None)
        return steps

    @cached_property
    def _has_state(self) -> bool:
        tensors = (tensor for graph in self._file.model.subgraphs for tensor in graph.tensors)
        return any(tensor.isVariable or dtype(tensor) == "resource" for tensor in tensors)

    @cached_property
    def _weights(self) -> dict[Any, tuple[str, Any]]:
        """Each after its name. Those of its own graph are under their tensor's number."""
        found: dict[Any, tuple[str, Any]] = {}
        names: Counter[str] = Counter()
        for graph in self._file.model.subgraphs:
            for number, tensor in enumerate(graph.tensors):
                is_weight = "float" in dtype(tensor) or is_quantised(tensor)
                if is_weight and (stored := self._file.stored(tensor)) is not None:
                    names[name := _first_name(tensor)] += 1
                    key = number if graph is self._file.graph else (id(graph), number)
                    found[key] = name if names[name] == 1 else f"{name}#{names[name]}", stored
        return found

    def _floats(self, interpreter: Any, number: int) -> Any:
        return flat_files.to_floats(self._file.graph.tensors[number], interpreter.get_tensor(number, self._file.number))

    def _report(self, interpreter: Any, inputs: dict[str, Any]) -> None:
        file = self._file
        made = {number: stored for number, (_, stored) in self._weights.items()}
        made.update({number: inputs[name] for name, number in file.inputs.items()})
        for op in file.graph.operators:
            name = file.op_name(op)
            read = [] if name == "SHAPE" else [made.get(number) for number in op.inputs]
            for number in op.outputs:
                with contextlib.suppress(ValueError):  # it is empty, or holds no numbers
                    made[number] = self._floats(interpreter, number)
            if len(op.outputs):
                place = _first_name(file.graph.tensors[op.outputs[0]])
                self._recorder.layer = ".".join(place.split("/")[1:-1])
                self._recorder.op(name, read, [made.get(n) for n in op.outputs], file.call(op), f"{place} ({name})")


def _first_name(tensor: Any) -> str:
    """A fused tensor has the names of all that it came from."""
    return str((tensor.name or b"tensor").decode(errors="replace").partition(";")[0])
