"""Reports each op that MLX is asked for. It has no hooks, so during a trace its functions and methods are wrapped."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import mlx.core as mx
from mlx import nn

from .tensors import to_array

_FUNCTION, _METHOD = type(mx.add), type(mx.array.__add__)
_SHAPE_ONLY = ("zeros_like", "ones_like", "empty_like", "full_like")
# These read an array out, or take functions.
_NO_OPS = {
    *("eval", "async_eval", "compile", "enable_compile", "disable_compile", "checkpoint", "item", "tolist"),
    *("init", "len", "iter", "repr", "format", "bool", "int", "float", "complex", "index", "bytes", "array"),
    *("getstate", "setstate", "dlpack", "dlpack_device", "array_namespace"),
}
_IN_PLACE = ("setitem", "iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "imatmul", "ipow", "iand", "ior")


@contextlib.contextmanager
def tracing(module: Any, recorder: Any) -> Iterator[None]:
    """A compiled function, such as a GELU, runs as its Python."""
    tracer = _Wrappers(recorder, {id(part): path for path, part in module.named_modules()})
    with contextlib.ExitStack() as stack:

        def swap(owner: Any, name: str, new: Any) -> None:
            stack.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, new)

        for kind in {kind for part in module.modules() for kind in type(part).__mro__ if "__call__" in vars(kind)}:
            swap(kind, "__call__", tracer.layer(kind.__call__))
        for owner in (mx, mx.fast, mx.fft, mx.linalg, mx.array):
            for name, own in list(vars(owner).items()):
                if isinstance(own, (_FUNCTION, _METHOD)) and name.strip("_") not in _NO_OPS:
                    swap(owner, name, tracer.op(name.strip("_"), own))
        swap(mx.array, "T", property(tracer.op("transpose", mx.array.T.fget)))
        if not os.environ.get("MLX_DISABLE_COMPILE"):
            mx.disable_compile()
            stack.callback(mx.enable_compile)
        yield


def of_functions(recorder: Any) -> Any:
    return tracing(nn.Module(), recorder)


class _Wrappers:
    def __init__(self, recorder: Any, paths: dict[int, str]) -> None:
        self._recorder, self._paths = recorder, paths
        self._is_busy = False  # reading an array out is an op too

    def layer(self, original: Any) -> Any:
        @functools.wraps(original)
        def call(part: Any, *args: Any, **kwargs: Any) -> Any:
            outer, self._recorder.layer = self._recorder.layer, self._paths.get(id(part), self._recorder.layer)
            try:
                return original(part, *args, **kwargs)
            finally:
                self._recorder.layer = outer

        return call

    def op(self, name: str, original: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            if self._is_busy:
                return original(*args, **kwargs)
            self._is_busy = True
            try:
                return self._reported(name, original(*args, **kwargs), args, kwargs)
            finally:
                self._is_busy = False

        return call

    def _reported(self, name: str, result: Any, args: Any, kwargs: Any) -> Any:
        recorder, made = self._recorder, args[0] if name in _IN_PLACE else result
        if result is NotImplemented or not recorder.reader.tensors(made):
            return result
        plain = [f"{own:.7g}" for own in args if isinstance(own, float)]
        plain += [f"{key}={own}" for key, own in kwargs.items() if isinstance(own, (int, float, str))]
        recorder.op(name, [] if name in _SHAPE_ONLY else [args, kwargs], made, f"{name}({', '.join(plain)})")
        if name in _IN_PLACE or not isinstance(result, mx.array):
            return result
        return recorder.going_on(result, lambda values: to_array(values, result.dtype))
