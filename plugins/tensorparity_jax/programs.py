"""Runs functions and their gradients under jit, as a user's model does.

Programs are compiled ahead of time, which is the same compilation as jit's and gives their text for the evidence.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable

import jax

from . import evidence


class Program:
    """A function under jit. Arrays are traced, so no weight is compiled in; all other arguments are static.

    Shapes must be static too. Each of `sizes` works one out from the arguments, for the parameter of its name.
    """

    def __init__(self, function: Callable[..., Any], **sizes: Callable[..., int]) -> None:
        functools.update_wrapper(self, function)
        parameters = inspect.signature(function).parameters.values()
        self.__signature__ = inspect.Signature([p for p in parameters if p.kind is not p.KEYWORD_ONLY])
        self._function = function
        self._sizes = sizes

    def __call__(self, **arguments: Any) -> Any:
        return self._run(arguments, (), None)

    def gradients(self, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> Any:
        return self._run(arguments, tuple(wrt), cotangents)

    def _run(self, arguments: dict[str, Any], wrt: tuple[str, ...], cotangents: Any) -> Any:
        arguments = {name: _hashable(value) for name, value in arguments.items()}
        arguments = {**arguments, **{name: size(**arguments) for name, size in self._sizes.items()}}
        if jax.config.jax_disable_jit:
            return _differentiated(self._function, wrt, arguments, cotangents)
        traced = {name: value for name, value in arguments.items() if isinstance(value, (jax.Array, dict))}
        # With its type, because 1 and 1.0 are equal keys and promote differently.
        static: tuple[Any, ...] = tuple((n, value, type(value)) for n, value in arguments.items() if n not in traced)
        arrays, structure = jax.tree.flatten((traced, cotangents))
        shapes = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=a.sharding) for a in arrays)
        compiled, kernels = _compile(self._function, wrt, static, structure, shapes)
        result = jax.block_until_ready(compiled(traced, cotangents))
        evidence.record(kernels)
        return result


def _hashable(value: Any) -> Any:
    """A list of numbers, such as a stride, is static too."""
    return tuple(value) if isinstance(value, list) and all(isinstance(item, int) for item in value) else value


def sized(**sizes: Callable[..., int]) -> Callable[[Callable[..., Any]], Program]:
    return functools.partial(Program, **sizes)


class Eager:
    """A function with jit turned off, so that it runs op by op."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, **arguments: Any) -> Any:
        with jax.disable_jit():
            return self._function(**arguments)

    def gradients(self, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> Any:
        with jax.disable_jit():
            return gradients(self._function, arguments, wrt, cotangents)


def gradients(function: Any, arguments: dict[str, Any], wrt: list[str], cotangents: Any) -> Any:
    # Another package's may be a plain function, and gru is made of two programs.
    program = function if hasattr(function, "gradients") else Program(function)
    return program.gradients(arguments, wrt, cotangents)


def _differentiated(function: Callable[..., Any], wrt: tuple[str, ...], given: dict[str, Any], cotangents: Any) -> Any:
    """The function's result, or with `wrt` its gradients."""
    if not wrt:
        return function(**given)
    _, pull_back = jax.vjp(lambda leaves: function(**{**given, **leaves}), {name: given[name] for name in wrt})
    return pull_back(cotangents)[0]


@functools.lru_cache(maxsize=256)
def _compile(
    function: Callable[..., Any], wrt: tuple[str, ...], static: tuple[Any, ...], structure: Any, shapes: tuple[Any, ...]
) -> tuple[Any, evidence.Kernels]:
    function = functools.partial(function, **{name: value for name, value, _ in static})

    def program(traced: dict[str, Any], cotangents: Any) -> Any:
        return _differentiated(function, wrt, traced, cotangents)

    compiled = jax.jit(program).lower(*structure.unflatten(shapes)).compile()
    return compiled, evidence.kernels_of(compiled)
