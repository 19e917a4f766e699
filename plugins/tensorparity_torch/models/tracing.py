"""Reports each torch function that a module calls, with the path of the submodule that calls it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from . import calls

# These take only a shape, a dtype or a device from their other tensors, or from all of them.
_FIRST_ONLY = ("to", "type_as", "view_as", "expand_as", "reshape_as")
_IN_PLACE = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")


@contextlib.contextmanager
def tracing(module: nn.Module, recorder: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if isinstance(module, torch.jit.ScriptModule):
            stack.enter_context(_Operators(recorder, module))
        else:
            stack.enter_context(_following(module, recorder))
            stack.enter_context(_Functions(recorder))
        yield


@contextlib.contextmanager
def _following(module: nn.Module, recorder: Any) -> Iterator[None]:
    """Keeps the recorder's layer up to date."""
    paths = {part: name.replace("._orig_mod", "") for name, part in module.named_modules()}
    running = [""]

    def enter(part: nn.Module, *_: Any) -> None:
        running.append(paths[part])
        recorder.layer = running[-1]

    def leave(*_: Any) -> None:
        running.pop()
        recorder.layer = running[-1]

    with contextlib.ExitStack() as stack:
        for part in paths:
            if not isinstance(part, torch.jit.ScriptModule):
                stack.enter_context(part.register_forward_pre_hook(enter, prepend=True))
                stack.enter_context(part.register_forward_hook(leave))
        if isinstance(module, torch.fx.GraphModule):  # its graph remembers the modules that it has flattened
            module.forward = _Graph(module, recorder).forward
            stack.callback(delattr, module, "forward")
        yield


class _Graph(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any, recorder: Any) -> None:
        super().__init__(module)
        self._recorder = recorder

    def forward(self, *positional: Any, **named: Any) -> Any:
        flat = tree_leaves((positional, named))
        return self.graph.process_outputs(self.run(*flat, enable_io_processing=False))

    def run_node(self, node: Any) -> Any:
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        self._recorder.layer = paths[-1] if paths else ""
        return super().run_node(node)


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, recorder: Any) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _reported(self._recorder, function, args, kwargs or {})


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    """TorchScript runs no Python, so an operator is placed in the module of the last weight that was used."""

    def __init__(self, recorder: Any, module: nn.Module) -> None:
        super().__init__()
        self._recorder = recorder
        self._owners = {id(tensor): name.rpartition(".")[0] for name, tensor in module.named_parameters()}

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        owners = [self._owners[id(value)] for value in args if id(value) in self._owners]
        self._recorder.layer = owners[0] if owners else self._recorder.layer
        return _reported(self._recorder, function, args, kwargs or {})


def _reported(recorder: Any, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = getattr(function, "__name__", "op")
    name = (function.__self__.__name__ if name == "__get__" else name).partition(".")[0]
    given = recorder.reader.tensors((args, kwargs))
    if name.endswith("_") and given:  # it may overwrite an input of the model, which is known by its values
        recorder.op("", given[:1], None)
    result = function(*args, **kwargs)
    outputs = args[0] if name in _IN_PLACE else result
    in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
    unchanged = not in_place and "dropout" not in name and any(outputs is tensor for tensor in given)
    if not isinstance(outputs, (Tensor, tuple, list)) or unchanged:
        return result
    memory = {tensor.untyped_storage().data_ptr() for tensor in given}
    fresh = all(tensor.untyped_storage().data_ptr() not in memory for tensor in recorder.reader.tensors(outputs))
    if name.endswith("_like") or name.startswith("new_"):
        given = []
    inputs = given[:1] if name in _FIRST_ONLY else given
    call = f"{name}({calls.shown(args, kwargs)})"
    repeatable = isinstance(outputs, Tensor) and not in_place  # or its input is gone
    code = functools.partial(calls.code, function, args, kwargs, inputs) if repeatable else None
    recorder.op(name.strip("_"), inputs, outputs, call, fresh=fresh, code=code)
    return result
