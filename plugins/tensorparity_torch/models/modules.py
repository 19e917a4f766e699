"""A torch module as `compare` calls, converts, compiles and traces it."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import witness
from . import deferring, examples, keeping, tensors, tracing, unrounding

_MOST_COMPILATIONS = 256  # by default torch runs a function eagerly after eight, and more shapes than that are tried


class Module:
    def __init__(self, module: nn.Module, device: str | None) -> None:
        """Without a device, the module stays where it is. It moves only when it is used, and so after `convert`."""
        self.module = getattr(module, "_orig_mod", module)  # inside what torch.compile returns
        self._given = self._running = module
        self._moves_to = device
        self._place = device or next((tensor.device for tensor in module.parameters()), None)
        self._converted: str | None = None
        self._tables: list[Tensor] = []  # left in float32, though no call has yet shown that they can be
        self._fed: dict[str, tuple[Any, Tensor]] = {}  # the last call's inputs, each with what it was converted to
        self._casts: Any = contextlib.nullcontext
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

    @property
    def defers(self) -> bool:
        return any(deferring.of(self.module))

    @property
    def changed(self) -> list[str]:
        return [name for name, (array, fed) in self._fed.items() if _content(fed) != _content(self._tensor(array))]

    def __call__(self, inputs: dict[str, Any]) -> Any:
        try:
            result = self._call(inputs)
        except RuntimeError:
            if not self._tables:
                raise
            result = self._call_with_half_tables(inputs)
        self._tables = []
        places = {leaf.device.type for leaf in torch.utils._pytree.tree_leaves(result) if isinstance(leaf, Tensor)}
        self.device = "cpu" if "cpu" in places else next(iter(places), None)
        return result

    def call_like(self, function: Any, inputs: dict[str, Any]) -> Any:
        with torch.no_grad(), self._casts():
            return function(**{name: self._tensor(array) for name, array in inputs.items()})

    def gradients(self, inputs: dict[str, Any], wanted: Sequence[str], upstream: Any) -> Any:
        if self.defers:
            raise NotImplementedError("its weights are too large to hold. A larger TENSORPARITY_HELD_MB holds them")
        given = {name: self._tensor(array) for name, array in inputs.items()}
        with self._casts():
            return tensors.gradients(self._run, given, wanted, self.weights(), upstream)

    def weights(self) -> dict[str, Tensor]:
        self._move()
        found = {**dict(self.module.named_parameters()), **dict(self.module.named_buffers())}
        return {name: tensor for name, tensor in found.items() if not tensor.is_quantized}

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        """On the CPU the arrays are the weights' own memory."""
        for name, tensor in self.weights().items():
            if tensor.device.type != "cpu" and not tensor.is_complex():
                tensor.data.copy_(torch.from_numpy(arrays[name]))

    def convert(self, dtype: str) -> None:
        """As transformers loads a model in a dtype. `module.to` would also round tables and make complex ones real."""
        self._converted = dtype
        if self.dtype == dtype:
            return
        deferring.hold(self.module, getattr(torch, dtype), set(map(id, _kept_in_float32(self.module, dtype))))
        kept = []
        if dtype in ("float16", "bfloat16"):
            constants = self.constants
            self._tables = [t for name, t in self.module.named_buffers() if name in constants and t.is_floating_point()]
            kept = [*self._tables, *_kept_in_float32(self.module, dtype)]
        ids = set(map(id, kept))
        self.module._apply(lambda t: t.to(getattr(torch, dtype)) if t.is_floating_point() and id(t) not in ids else t)

    def unround(self, cap: float | None) -> dict[str, Any]:
        steps: dict[str, Any] = {}
        self._running = self._given = self.module = unrounding.dequantised(self.module, steps)
        if not self.defers:  # such a one is all float32
            self.module._apply(lambda tensor: tensor.float() if tensor.dtype in unrounding.HALVES else tensor)
        self._casts = unrounding.WithoutHalves
        return steps

    def compile(self, wanted: bool) -> None:
        deferring.hold(self.module, torch.float32, set())
        torch.compiler.reset()
        torch._dynamo.config.cache_size_limit = _MOST_COMPILATIONS
        self._running = torch.compile(self.module) if wanted else self._given

    @contextlib.contextmanager
    def tracing(self, recorder: Any) -> Iterator[None]:
        running, self._running, given, self._given = self._running, self.module, self._given, self.module
        try:
            with tracing.tracing(self.module, recorder):
                yield
        finally:
            self._running, self._given = running, given

    @contextlib.contextmanager
    def keeping(self, runs: Sequence[Sequence[tuple[str, str]]]) -> Iterator[tuple[list[str], str]]:
        names = keeping.holders(self.module, [[layer for layer, _ in run] for run in runs])
        with keeping.in_float32(self.module, names):
            yield names, keeping.advice(names)

    def _call(self, inputs: dict[str, Any]) -> Any:
        self._fed = {name: (array, self._tensor(array)) for name, array in inputs.items()}
        given = {name: tensor for name, (_, tensor) in self._fed.items()}
        with torch.no_grad(), self._casts():
            if self._running is self._given:
                return self._run(given)
            with witness.trace_compiling(self._running) as seen:
                result = self._run(given)
        self.doubt = _doubt(seen)
        return result

    def _call_with_half_tables(self, inputs: dict[str, Any]) -> Any:
        """A table that is added to activations needs their dtype. Vectors, such as frequencies, are rounded last."""
        originals = [table.data for table in self._tables]
        try:
            for table in (table for table in self._tables if table.ndim != 1):
                table.data = table.data.to(self._input_dtype)
            with contextlib.suppress(RuntimeError):
                return self._call(inputs)
            for table in self._tables:
                table.data = table.data.to(self._input_dtype)
            return self._call(inputs)
        except Exception:
            for table, original in zip(self._tables, originals):
                table.data = original
            raise

    @property
    def _input_dtype(self) -> torch.dtype:
        return getattr(torch, self._converted or self.dtype or "float32")

    def _move(self) -> None:
        if self._moves_to and not self.defers:
            tables = {name for name, table in self.module.named_buffers() if any(table is own for own in self._tables)}
            self.module.to(self._moves_to)
            self._moves_to, self._tables = (
                None,
                [table for name, table in self.module.named_buffers() if name in tables],
            )

    def _tensor(self, array: Any) -> Tensor:
        self._move()
        return tensors.tensor(array, self._input_dtype if array.dtype.kind == "f" else None, self._place)

    def _run(self, given: dict[str, Tensor]) -> Any:
        return self._running(**given)

    def _required(self) -> list[str]:
        if isinstance(self.module, torch.jit.ScriptModule):
            return [item.name for item in self.module.forward.schema.arguments[1:] if not item.has_default_value()]
        parameters = inspect.signature(self.function).parameters.values()
        return [p.name for p in parameters if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]


def _content(tensor: Tensor) -> tuple[torch.Size, bytes]:
    values = tensor.detach().cpu()
    return tensor.shape, (values.float() if values.dtype == torch.bfloat16 else values).numpy().tobytes()


def _kept_in_float32(module: nn.Module, dtype: str) -> Iterator[Tensor]:
    """The weights that a transformers model, at any depth, names as unfit for this half dtype."""
    lists = ["_keep_in_fp32_modules_strict", *(["_keep_in_fp32_modules"] if dtype == "float16" else [])]
    for part in module.modules():
        if patterns := [glob.replace("*", ".*") for name in lists for glob in getattr(part, name, None) or ()]:
            named = [*part.named_parameters(), *part.named_buffers()]
            yield from (tensor for name, tensor in named if re.search("|".join(patterns), name))


def _doubt(seen: list[tuple[str, str]]) -> str:
    """From what the witness saw in one call."""
    what = {mode: name for name, mode in seen}
    if "compile" not in what:
        return "torch.compile compiled nothing, so it all ran eagerly"
    if "eager" in what:
        return f"a part of it ran eagerly, at {what.get('cause', what['eager'])}; TORCH_LOGS=graph_breaks shows where"
    return ""


class Exported(Module):
    """A program from torch.export, whose graph knows its inputs' shapes and its modules' names."""

    def __init__(self, program: Any, device: str | None) -> None:
        if device:  # `to` would leave the devices that are written into its graph
            from torch.export.passes import move_to_device_pass

            program = move_to_device_pass(program, device)
        super().__init__(program.module(), device)
        del self.function
        self._ranges = program.range_constraints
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
                "shape": [self._axis(size) for size in value.shape],
            }
            for name, value in values.items()
            if isinstance(value, Tensor)
        ]

    @property
    def notes(self) -> list[str]:
        return []

    def _axis(self, size: Any) -> int | range | str:
        """A size, a range such as that of 2 * Dim("n", max=8), or the name of a size that is free."""
        if isinstance(size, int):
            return size
        expression = size.node.expr
        limits, symbols = self._ranges.get(expression), list(expression.free_symbols)
        if limits is None or len(symbols) != 1:
            return str(size)
        step, lowest = int(expression.coeff(symbols[0])) or 1, int(limits.lower)
        lowest = 1 if lowest <= 2 and expression.is_symbol else lowest  # torch says 2 for a size without a minimum
        if lowest == step == 1 and not limits.upper.is_Integer:
            return str(size)
        return range(lowest, int(limits.upper) + 1 if limits.upper.is_Integer else 2**31, step)

    def _run(self, given: dict[str, Tensor]) -> Any:
        flat = [given.get(name, node.meta.get("val")) for name, node in self._arguments.items()]
        positional, named = torch.utils._pytree.tree_unflatten(flat, self._structure)
        return self._running(*positional, **named)
