"""The model loader for ONNX files. A target runs with ONNX Runtime's usual optimisations, and a source without."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ..runtime import ort
from . import caches, sessions
from .sessions import devices, disable_tf32

if TYPE_CHECKING:
    from .halves import HalfGraph

__all__ = ["devices", "disable_tf32"]

_DTYPES = {"float": "float32", "double": "float64"}
# The function in float16.py would leave casts to float16 between the blocked nodes. This method removes them.
_KEEPING = (
    "Convert the float32 graph with onnxruntime.transformers.onnx_model.OnnxModel(graph)"
    ".convert_float_to_float16(node_block_list=NAMES), where NAMES is {names}"
)


def versions() -> dict[str, str]:
    return {"onnxruntime": ort.__version__}


def load(path: str, device: str) -> OnnxModel:
    try:
        return OnnxModel(path, device)
    except Exception as error:  # ONNX Runtime's errors share no other base
        if custom := re.search(r"(\S+)\(-?\d+\) is not a registered function/op", str(error)):
            step = "Write a .py file whose model() registers its library and returns a function that runs the session."
            raise NotImplementedError(
                f"{path} has the custom op {custom[1]}, which ONNX Runtime lacks. {step}"
            ) from error
        if data := re.search(r'External data path[^"]*"([^"]*)"', str(error)):
            step = "Put a copy of it beside the graph."
            name = os.path.basename(data[1])
            raise NotImplementedError(
                f"{path} keeps weights in {name}, which is missing or lies elsewhere. {step}"
            ) from error
        raise


class OnnxModel:
    def __init__(self, path: str, device: str) -> None:
        self._path = path
        self._place = device
        self._is_source = False
        self._is_optimised = True
        self._recorder: Any = None
        self._moved = self._is_stepped = False
        given, returned = self._session.get_inputs(), self._session.get_outputs()
        self.device = "cuda" if self._session.get_providers()[0] == sessions.CUDA else "cpu"
        self.inputs = [self._declared(item) for item in given]
        self.notes = [
            f"returns text in {item.name}, which is not checked." for item in returned if "string)" in item.type
        ]
        if paired := caches.pairs(given, returned):
            self.start_sequence = partial(caches.start, self, paired)
        self.dtype = next((dtype for dtype in map(_dtype, [*given, *returned]) if "float" in dtype), None)

    @cached_property
    def strayed(self) -> list[str]:
        if self.device != "cuda":
            return []
        from . import placing

        return placing.strayed(self._session, self._path)

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Moved weights get the same arithmetic as the answer, or an optimiser's change would count as noise."""
        if self._moved and not self._is_source:
            if self._recorder:
                self._graph.run(inputs, self._recorder)
            return sessions.run(self._graph.whole_session(self._is_optimised), inputs)
        if self._recorder or self._moved or self._is_stepped:
            return self._graph.run(inputs, self._recorder)
        if self._is_source:
            with contextlib.suppress(Exception):  # a graph that cannot be stepped still has an answer, though no noise
                return self._graph.run(inputs, None)
        return sessions.run(self._session, inputs)

    def as_source(self) -> None:
        """It is stepped from now on. Even an unoptimised session picks other kernels for weights that are constant."""
        self._is_source = True
        self.compile(False)

    def compile(self, wanted: bool) -> None:
        """The session's optimisations are its compiling. They are on until this is called."""
        if wanted != self._is_optimised:
            self._is_optimised = wanted
            vars(self).pop("_session", None)
            vars(self).pop("strayed", None)

    def weights(self) -> dict[str, Any]:
        return self._graph.weights

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        """The arrays are the graph's own. The session has its copy of them, so it cannot run moved ones."""
        self._moved = moved

    def highest_ids(self) -> dict[str, int]:
        return self._graph.table_sizes()

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        self._recorder = recorder
        try:
            yield
        finally:
            self._recorder = None

    def unround(self, cap: float | None) -> dict[str, Any]:
        self._is_stepped = True
        return self._graph.unround(cap)

    def unsaturated(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return sessions.run(sessions.start(self._path, self._place, optimised=True, saturating=False), inputs)

    @contextlib.contextmanager
    def keeping(self, runs: Sequence[Sequence[tuple[str, str]]]) -> Iterator[tuple[list[str], str]]:
        names = list(dict.fromkeys(place for run in runs for _, place in run))
        self._graph.kept, self._is_stepped = frozenset(names), True
        try:
            yield names, _KEEPING
        finally:
            self._graph.kept, self._is_stepped = frozenset(), False

    def _declared(self, item: Any) -> dict[str, Any]:
        if not re.fullmatch(r"(optional\()?tensor\((?!string)\w+\)+", item.type):
            raise NotImplementedError(
                f"{self._path} takes {item.name} as {item.type}, and inputs must be arrays of numbers. Export the "
                "part that takes those, or write a .py file whose model() returns a function that makes this input."
            )
        shape = item.shape if item.shape or self._graph.has_rank(item.name) else None  # a session shows both as []
        return {"name": item.name, "required": "optional" not in item.type, "dtype": _dtype(item), "shape": shape}

    @cached_property
    def _session(self) -> Any:
        return sessions.start(self._path, self._place, optimised=self._is_optimised)

    @cached_property
    def _graph(self) -> HalfGraph:
        from .halves import HalfGraph  # a passing target needs neither onnx nor a second copy of the weights

        return HalfGraph(self._path, self._place)


def _dtype(item: Any) -> str:
    name = item.type.rpartition("(")[2].rstrip(")")
    return str(_DTYPES.get(name, name))
