"""Reports each Paddle function that a layer calls. Paddle has no hook for ops, so its functions are wrapped."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import paddle

_OPERATORS = ("add", "sub", "mul", "truediv", "matmul", "pow")
_METHODS = [f"__{side}{name}__" for name in _OPERATORS for side in ("", "r")] + ["__neg__", "__getitem__", "astype"]
_QUESTIONS = ("is_", "shape", "numel", "rank", "numpy", "item", "tolist", "dim", "ndimension")


@contextlib.contextmanager
def tracing(layer: Any, recorder: Any) -> Iterator[None]:
    tracer = _Tracer(layer, recorder)
    functions = sys.modules["paddle.tensor"]  # the attribute of that name is a function
    operations = [*functions.tensor_method_func, *_METHODS]
    owners = {
        paddle: paddle.__all__,
        functions: dir(functions),
        paddle.nn.functional: paddle.nn.functional.__all__,
        paddle.Tensor: operations,
        paddle._C_ops: [name for name in dir(paddle._C_ops) if name[0] != "_"],  # a layer may have kept a function
    }
    with contextlib.ExitStack() as stack:
        for owner, names in owners.items():
            for name in dict.fromkeys(names):
                function = getattr(owner, name, None)
                if inspect.isroutine(function) and not name.startswith(_QUESTIONS):
                    stack.callback(setattr, owner, name, function)
                    setattr(owner, name, tracer.wrapped(name.strip("_"), function))
        for part in layer.sublayers(include_self=True):
            stack.callback(part.register_forward_pre_hook(tracer.enter).remove)
            stack.callback(part.register_forward_post_hook(tracer.leave).remove)
        yield


class _Tracer:
    def __init__(self, layer: Any, recorder: Any) -> None:
        self._recorder = recorder
        self._paths = {id(part): name for name, part in layer.named_sublayers(include_self=True)}
        self._running = [""]
        self._busy = False  # only the outermost function is an op

    def enter(self, part: Any, inputs: Any) -> None:
        self._running.append(self._paths[id(part)])
        self._recorder.layer = self._running[-1]

    def leave(self, part: Any, inputs: Any, outputs: Any) -> None:
        """A layer may call a kernel directly, and is then the op itself."""
        unseen = [tensor for tensor in self._recorder.reader.tensors(outputs) if not self._recorder.knows(tensor)]
        with self._alone():
            self._recorder.op(type(part).__name__, [inputs, part.parameters()], unseen)
        self._running.pop()
        self._recorder.layer = self._running[-1]

    def wrapped(self, name: str, function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            if self._busy:
                return function(*args, **kwargs)
            with self._alone():
                result = function(*args, **kwargs)
                self._recorder.op(name, [] if name.endswith("_like") else [args, kwargs], result)
                return self._recorder.going_on(result, paddle.to_tensor)

        return call

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        before, self._busy = self._busy, True
        try:
            yield
        finally:
            self._busy = before
