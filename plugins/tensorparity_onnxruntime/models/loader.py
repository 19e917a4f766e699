"""The model loader for ONNX files. A target runs with ONNX Runtime's usual optimisations, and a source without."""

from __future__ import annotations

import contextlib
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
    return OnnxModel(path, device)


class OnnxModel:
    def __init__(self, path: str, device: str) -> None:
        self._path = path
        self._place = device
        self._is_source = False
        self._recorder: Any = None
        self._moved = self._is_stepped = False
        self.device = "cuda" if self._session.get_providers()[0] == sessions.CUDA else "cpu"
        self.inputs = [
            {"name": item.name, "required": True, "dtype": _dtype(item), "shape": item.shape or None}
            for item in self._session.get_inputs()
        ]
        dtypes = [_dtype(item) for item in [*self._session.get_inputs(), *self._session.get_outputs()]]
        if paired := caches.pairs(self._session.get_inputs(), self._session.get_outputs()):
            self.start_sequence = partial(caches.start, self, paired)
        self.dtype = next((dtype for dtype in dtypes if "float" in dtype), None)

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Moved weights get the same arithmetic as the answer, or an optimiser's change would count as noise."""
        if self._moved and not self._is_source:
            if self._recorder:
                self._graph.run(inputs, self._recorder)
            return sessions.run(self._graph.optimised_session(), inputs)
        if self._recorder or self._moved or self._is_stepped:
            return self._graph.run(inputs, self._recorder)
        if self._is_source:
            with contextlib.suppress(Exception):  # a graph that cannot be stepped still has an answer, though no noise
                return self._graph.run(inputs, None)
        return sessions.run(self._session, inputs)

    def as_source(self) -> None:
        """It is stepped from now on. Even an unoptimised session picks other kernels for weights that are constant."""
        self._is_source = True
        del self._session

    def compile(self, wanted: bool) -> None:
        """The session's optimisations are its compiling, and they are always on."""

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

    @cached_property
    def _session(self) -> Any:
        return sessions.start(self._path, self._place, optimised=not self._is_source)

    @cached_property
    def _graph(self) -> HalfGraph:
        from .halves import HalfGraph  # a passing target needs neither onnx nor a second copy of the weights

        return HalfGraph(self._path, self._place)


def _dtype(item: Any) -> str:
    name = item.type.removeprefix("tensor(").removesuffix(")")
    return str(_DTYPES.get(name, name))
