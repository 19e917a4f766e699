"""A torch module as `compare` calls, converts, compiles and traces it."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from . import examples, tracing


class Module:
    def __init__(self, module: nn.Module, device: str | None) -> None:
        """Without a device, the module stays where it is."""
        self.module = getattr(module, "_orig_mod", module)  # inside what torch.compile returns
        self._given = self._running = module.to(device) if device else module
        self._place = device
        self._options: dict[str, Any] = {}
        self._counted: tuple[int, int] = 0, 0
        self.function = self.module.forward
        self.device: str | None = None
        self.doubt = ""

    @property
    def inputs(self) -> list[dict[str, Any]]:
        return examples.of(self.module, self._required())

    @property
    def dtype(self) -> str | None:
        """That of its first floating weight, which its inputs must have."""
        dtypes = (tensor.dtype for tensor in self.module.parameters() if tensor.is_floating_point())
        return next((str(dtype).removeprefix("torch.") for dtype in dtypes), None)

    @property
    def notes(self) -> list[str]:
        kinds = nn.modules.dropout._DropoutNd, nn.modules.batchnorm._BatchNorm
        training = any(isinstance(part, kinds) and part.training for part in self.module.modules())
        return ["is in training mode. If that is not meant, return it with .eval()."] if training else []

    @property
    def constants(self) -> set[str]:
        """Tables that it computes for itself, such as rotary frequencies, which half precision leaves in float32."""
        return {name for name, _ in self.module.named_buffers()}.difference(self.module.state_dict())

    def __call__(self, inputs: dict[str, Any]) -> Any:
        dtype = getattr(torch, self.dtype or self._options.get("dtype", "float32"))
        tensors = {name: torch.from_numpy(array).to(self._place) for name, array in inputs.items()}
        tensors = {name: t.to(dtype) if t.is_floating_point() else t for name, t in tensors.items()}
        with torch.no_grad():
            result = self._run(tensors)
        places = {leaf.device.type for leaf in torch.utils._pytree.tree_leaves(result) if isinstance(leaf, Tensor)}
        self.device = "cpu" if "cpu" in places else next(iter(places), None)
        if self._running is not self._given:
            self.doubt = self._doubt()
        return result

    def weights(self) -> dict[str, Tensor]:
        found = {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}
        return {name: tensor for name, tensor in found.items() if not tensor.is_quantized}

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        """On the CPU the arrays are the weights' own memory."""
        for name, tensor in self.weights().items():
            if tensor.device.type != "cpu":
                tensor.data.copy_(torch.from_numpy(arrays[name]))

    def convert(self, dtype: str) -> None:
        self._options["dtype"] = dtype
        if self.dtype != dtype:
            self.module.to(getattr(torch, dtype))

    def compile(self, wanted: bool) -> None:
        torch.compiler.reset()
        self._running = torch.compile(self.module) if wanted else self._given
        self._counted = _compiled_and_broken()

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        running, self._running, given, self._given = self._running, self.module, self._given, self.module
        try:
            with tracing.tracing(self.module, recorder):
                yield
        finally:
            self._running, self._given = running, given

    def _run(self, tensors: dict[str, Tensor]) -> Any:
        return self._running(**tensors)

    def _required(self) -> list[str]:
        if isinstance(self.module, torch.jit.ScriptModule):
            return [item.name for item in self.module.forward.schema.arguments[1:] if not item.has_default_value()]
        parameters = inspect.signature(self.function).parameters.values()
        return [p.name for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]

    def _doubt(self) -> str:
        graphs, breaks = (now - before for now, before in zip(_compiled_and_broken(), self._counted))
        if not graphs:
            return "torch.compile compiled nothing, so it all ran eagerly"
        return "a part of it ran eagerly, at a graph break; TORCH_LOGS=graph_breaks shows where" if breaks else ""


def _compiled_and_broken() -> tuple[int, int]:
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())


class Exported(Module):
    """A program from torch.export, whose graph knows its inputs' shapes and its modules' names."""

    def __init__(self, program: Any, device: str | None) -> None:
        super().__init__(program.module(), device)
        del self.function
        self._structure = program.call_spec.in_spec
        names = program.graph_signature.user_inputs
        nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
        self._arguments = dict(zip([node.name for node in nodes[-len(names) :]], nodes[-len(names) :]))

    @property
    def inputs(self) -> list[dict[str, Any]]:
        values = {name: node.meta["val"] for name, node in self._arguments.items()}
        return [
            {
                "name": name,
                "required": True,
                "dtype": str(value.dtype).removeprefix("torch."),
                "shape": [size if isinstance(size, int) else str(size) for size in value.shape],
            }
            for name, value in values.items()
            if isinstance(value, Tensor)
        ]

    @property
    def notes(self) -> list[str]:
        return []

    def _run(self, tensors: dict[str, Tensor]) -> Any:
        flat = [tensors.get(name, node.meta.get("val")) for name, node in self._arguments.items()]
        positional, named = torch.utils._pytree.tree_unflatten(flat, self._structure)
        return self._running(*positional, **named)
