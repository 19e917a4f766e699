"""Reports each torch function that a module calls, with the path of the submodule that calls it."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from . import calls, mistakes
from .deferring import DeferredTensor
from .mistakes import sizes
from .mistakes.call import Call

# These take only a shape, a dtype or a device from their other tensors, or from all of them.
_FIRST_ONLY = ("to", "type_as", "view_as", "expand_as", "reshape_as")
_IN_PLACE = ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__")
_FUSED = ("scaled_dot_product_attention", "multi_head_attention_forward", "lstm", "gru", "rnn_tanh", "rnn_relu")
_RECENT = 2  # products that are remembered, for a mistake in their sum


@contextlib.contextmanager
def tracing(module: nn.Module, recorder: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if isinstance(module, torch.jit.ScriptModule):
            stack.enter_context(_Operators(recorder, module))
        else:
            functions = _Functions(recorder)
            stack.enter_context(_following(module, recorder, functions))
            stack.enter_context(functions)
        yield


def of_functions(recorder: Any) -> Any:
    """For code that is no module."""
    return _Functions(recorder)


@contextlib.contextmanager
def _following(module: nn.Module, recorder: Any, functions: _Functions) -> Iterator[None]:
    """Keeps the recorder's layer up to date."""
    paths = {part: name.replace("._orig_mod", "") for name, part in module.named_modules()}
    running = [""]

    def enter(part: nn.Module, args: Any, kwargs: Any) -> None:
        running.append(paths[part])
        recorder.layer = running[-1]
        recorder.entering(lambda: functools.partial(_again, part, _copied((args, kwargs))))
        is_bare = len(args) == 1 and isinstance(args[0], Tensor) and not (part._modules or part._parameters)
        functions.entered = args[0] if is_bare else None

    def leave(*_: Any) -> None:
        running.pop()
        recorder.layer, functions.entered = running[-1], None

    with contextlib.ExitStack() as stack:
        for part in paths:
            if not isinstance(part, torch.jit.ScriptModule):
                stack.enter_context(part.register_forward_pre_hook(enter, prepend=True, with_kwargs=True))
                stack.enter_context(part.register_forward_hook(leave))
        if isinstance(module, torch.fx.GraphModule):  # its graph remembers the modules that it has flattened
            module.forward = _Graph(module, recorder).forward
            stack.callback(delattr, module, "forward")
        yield


def _copied(value: Any) -> Any:
    with torch._C.DisableTorchFunction():
        return tree_map_only(Tensor, torch.clone, value)


def _again(part: nn.Module, arguments: Any) -> None:
    args, kwargs = _copied(arguments)
    with torch.no_grad():
        part(*args, **kwargs)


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
        self._recent: deque[tuple[Call, Any]] = deque(maxlen=_RECENT)
        self.entered: Tensor | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        recorder, name = self._recorder, _name(function)
        site = recorder.site(name.strip("_"))
        if not (recorder.surveying or recorder.edits):
            return _reported(recorder, site, function, args, kwargs or {})
        call = changed = Call(
            name.strip("_"), function, tuple(args), kwargs or {}, self.entered, tuple(self._recent), recorder.pieces
        )
        for key, value in recorder.edits.get(site, ()):
            if key[0] == "numbers":
                changed = sizes.with_numbers(changed, key[1])
                continue
            # An earlier mistake may have left this one nothing to change, as a dropped mask does.
            make = next((mistake.make for mistake in mistakes.of(changed) if mistake.key == key), changed)
            changed = make if isinstance(make, Call) else make(value)
        result = _reported(recorder, site, function, args, call.kwargs, None if changed is call else changed.run)
        if recorder.surveying and recorder.reader.tensors(result):
            recorder.offer(site, _offers(replace(call, result=result)))
        if call.name == "mul":
            self._recent.append((replace(call, recent=()), result))
        return result


def _offers(call: Call) -> list[dict[str, Any]]:
    """A function can be called in more ways than the mistakes foresee. Such a call has those found so far."""
    found = []
    with contextlib.suppress(AttributeError, LookupError, RuntimeError, TypeError, ValueError):
        for mistake in mistakes.of(call):
            found.append(mistake.offer())
    return found


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    """TorchScript runs no Python, so an operator is placed in the module of the last weight that was used."""

    def __init__(self, recorder: Any, module: nn.Module) -> None:
        super().__init__()
        self._recorder = recorder
        self._owners = {id(tensor): name.rpartition(".")[0] for name, tensor in module.named_parameters()}

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        owners = [self._owners[id(value)] for value in args if id(value) in self._owners]
        self._recorder.layer = owners[0] if owners else self._recorder.layer
        return _reported(self._recorder, self._recorder.site(_name(function).strip("_")), function, args, kwargs or {})


@contextlib.contextmanager
def _spelt_out(recorder: Any) -> Iterator[None]:
    """Rounds every result inside a fused op, as a port does that spells it out. A score's rounding counts most."""
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        with sdpa_kernel(SDPBackend.MATH), _Rounding(recorder):
            yield
    finally:
        torch.backends.mkldnn.enabled = enabled


class _Rounding(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, recorder: Any) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        is_new = isinstance(result, Tensor) and function._schema.returns[0].alias_info is None
        if is_new and result.dtype == torch.float32 and "view" not in _name(function):
            self._recorder.rounding(self._recorder.reader.read(result)[0])
        return result


def _name(function: Any) -> str:
    name: str = getattr(function, "__name__", "op")
    return (function.__self__.__name__ if name == "__get__" else name).partition(".")[0]


def _reported(recorder: Any, site: str, function: Any, args: Any, kwargs: dict[str, Any], instead: Any = None) -> Any:
    """`instead` computes the result with a mistake."""
    name = _name(function)
    in_place = name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
    wanted = recorder.wants(site)
    given = _tensors(recorder, (args, kwargs)) if wanted else []
    if name.endswith("_") and given:  # it may overwrite an input of the model, which is known by its values
        recorder.op("", given[:1], None)
    with _spelt_out(recorder) if recorder.rounding and name in _FUSED else contextlib.nullcontext():
        result = instead() if instead else function(*args, **kwargs)
    if instead and in_place and result is not args[0]:
        result = args[0].copy_(result)
    if not wanted:
        return result
    outputs = args[0] if name in _IN_PLACE else result
    unchanged = not in_place and "dropout" not in name and any(outputs is tensor for tensor in given)
    if not isinstance(outputs, (Tensor, tuple, list)) or unchanged:
        return result
    memory = {tensor.untyped_storage().data_ptr() for tensor in given if not isinstance(tensor, DeferredTensor)}
    storages = [tensor.untyped_storage() for tensor in _tensors(recorder, outputs)]
    fresh = all(own.resizable() and own.data_ptr() not in memory for own in storages)  # a mapped file is not resizable
    if name.endswith("_like") or name.startswith("new_"):
        given = []
    inputs = given[:1] if name in _FIRST_ONLY else given
    call = f"{name}({calls.shown(args, kwargs)})"
    repeatable = isinstance(outputs, Tensor) and not in_place  # or its input is gone
    code = functools.partial(calls.code, function, args, kwargs, inputs) if repeatable else None
    numbers = sizes.numbers(args, kwargs)
    recorder.op(name.strip("_"), inputs, outputs, call, fresh=fresh, code=code, site=site, numbers=numbers)
    for tensor in _tensors(recorder, outputs) if recorder.replaces else ():
        recorder.going_on(tensor, lambda values, tensor=tensor: tensor.copy_(torch.from_numpy(values)))
    return result


def _tensors(recorder: Any, value: Any) -> list[Tensor]:
    """A function around a module also passes NumPy's arrays to torch."""
    return [tensor for tensor in recorder.reader.tensors(value) if isinstance(tensor, Tensor)]
