"""Reports each primitive that JAX evaluates, with the path of the Flax module that is running."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import jax
from jax.extend.core import Primitive

_recorders: list[Any] = []


@contextlib.contextmanager
def tracing(recorder: Any) -> Iterator[None]:
    original = Primitive.bind
    depth = 0  # a primitive such as custom_jvp_call evaluates others

    def bind(primitive: Any, *args: Any, **params: Any) -> Any:
        nonlocal depth
        depth += 1
        try:
            result = original(primitive, *args, **params)
        finally:
            depth -= 1
        if not depth:
            recorder.op(primitive.name, args, result)
            depth += 1  # making an array is no op of the model
            try:
                result = _going_on(recorder, result)
            finally:
                depth -= 1
        return result

    def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        with _inside(recorder, ".".join(context.module.path) if context.module.scope else recorder.layer):
            return method(*args, **kwargs)

    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.disable_jit())
        if linen := sys.modules.get("flax.linen"):
            stack.enter_context(linen.intercept_methods(intercept))
        Primitive.bind = bind
        stack.callback(setattr, Primitive, "bind", original)
        _recorders.append(recorder)
        stack.callback(_recorders.pop)
        yield


def _going_on(recorder: Any, result: Any) -> Any:
    if isinstance(result, list):
        return [_going_on(recorder, item) for item in result]
    return recorder.going_on(result, jax.device_put)


def call_nnx(module: Any, inputs: dict[str, Any]) -> Any:
    """NNX has no hooks, so during a trace each class's __call__ is wrapped."""
    if not _recorders:
        return module(**inputs)
    recorder, nnx = _recorders[-1], sys.modules["flax.nnx"]
    parts = [(path, part) for path, part in nnx.iter_graph(module) if isinstance(part, nnx.Module) and callable(part)]
    paths = {id(part): ".".join(map(str, path)) for path, part in parts}

    def wrapped(original: Any) -> Any:
        def call(part: Any, *args: Any, **kwargs: Any) -> Any:
            with _inside(recorder, paths.get(id(part), recorder.layer)):
                return original(part, *args, **kwargs)

        return call

    with contextlib.ExitStack() as stack:
        for kind in {type(part) for _, part in parts}:
            stack.callback(setattr, kind, "__call__", kind.__call__)
            kind.__call__ = wrapped(kind.__call__)
        return module(**inputs)


@contextlib.contextmanager
def _inside(recorder: Any, layer: str) -> Iterator[None]:
    outer, recorder.layer = recorder.layer, layer
    try:
        yield
    finally:
        recorder.layer = outer
