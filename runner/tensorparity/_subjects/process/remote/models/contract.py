"""What a model loader's module and its models may define. A name that is left out gets the default that stands here."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType, MappingProxyType
from typing import Any, Callable, Protocol, cast

Upstream = Callable[[Any], list[tuple[Any, Any]]]  # gives the tensors of a result, each with its gradient as an array
Gradients = tuple[dict[str, Any], dict[str, Any]]


class DeferredWeight(Protocol):
    """What `weights` may hold for a matrix that stays as it is stored, while the model computes in float32.

    It has at least two axes, and none of size 1.
    """

    shape: Sequence[int]
    stored: Any  # an array of its bytes, which nothing writes
    values: Callable[[Any], Any]  # through which the model reads it; at first it is `widened`, and it is replaced

    def widened(self, index: Any) -> Any:
        """A new float32 array of the stored values at this NumPy index."""


class LoadedModel(Protocol):
    """One model. Only the call is required."""

    inputs: Sequence[Mapping[str, Any]] = ()
    function: Callable[..., Any] | None = None  # whose parameters are the inputs
    takes_others: bool | None = None  # inputs of any other name; None leaves that to the function
    dtype: str | None = None
    labels: Sequence[str] = ()
    notes: Sequence[str] = ()
    limits: Sequence[int] = ()  # the numbers of positions past which it works in another way, such as a window
    settings: Mapping[str, tuple[str, float | None]] = MappingProxyType({})  # by a common word, its name and value
    withheld: Mapping[str, str] = MappingProxyType({})  # the outputs that it should have, each with why it lacks it
    skips_padding: bool = False  # its runtime gets only the real tokens of each row
    composes: bool = True  # its runtime is able to make one character of a letter and its accent
    defers: bool = False  # some of its weights are DeferredWeights
    recorded: bool = False  # it is stored tensors, which answer only one set of inputs
    constants: Collection[str] = ()  # the weights that stay in float32 in half precision
    choices: Mapping[str, Mapping[str, Any]] = MappingProxyType({})  # other values for attributes of its parts
    # These four are about the last call.
    device: str | None = None
    strayed: Collection[str] = ()  # the ops that fell back from the GPU to the CPU
    changed: Collection[str] = ()  # the inputs whose converted copies it wrote into
    doubt: str = ""  # why it may not have run compiled

    def __call__(self, inputs: dict[str, Any]) -> Any:
        """Takes NumPy arrays by name, and returns tensors that are nested in any way."""

    def prepare(self) -> None:
        """Hands a converted file to its runtime. A refusal here is bad input, and a crash is a result."""

    def weights(self) -> Mapping[str, Any]:
        """Its tensors by name. They are moved in place to measure the noise."""
        return {}

    def set_weights(self, arrays: dict[str, Any], moved: bool) -> None:
        """Takes the weights after they were moved or put back, where the arrays are only copies."""

    def unshare(self, names: list[str]) -> None:
        """Swaps these weights for private copies."""

    def highest_ids(self) -> dict[str, int]:
        """For each input of ids, the size of the table that it indexes."""
        return {}

    def parts(self) -> Iterable[tuple[str, Any]]:
        """Each layer's path, with an object or function whose floats are tried as causes."""
        return ()

    def configured(self, changes: Mapping[str, float | None]) -> AbstractContextManager[Any]:
        """Inside this context, it has these values for some of its settings."""
        raise NotImplementedError("its settings cannot be changed")

    def as_source(self) -> None:
        """Turns off optimisations and half precision."""

    def convert(self, dtype: str) -> None:
        """From now on it computes in this dtype."""

    def compile(self, wanted: bool) -> None:
        raise NotImplementedError("its loader cannot compile this kind of model")

    def tracing(self, recorder: Any) -> AbstractContextManager[Any]:
        """A call inside this context reports its ops to the recorder."""
        raise NotImplementedError("its loader cannot trace it")

    def unround(self, cap: float | None) -> Mapping[str, Any]:
        """From now on it computes in float32 on its dequantised weights, and rounds no activation.

        `weights` then holds those. It returns for each the distance between its levels, which broadcasts to it.
        For a format of small groups it returns a dict instead, with the fields of `grouped.Groups`.
        A quantiser leaves a ReLU6's work to the range of its codes. So `cap` is 6 where the source shows one.
        """
        return {}

    def unsaturated(self, inputs: dict[str, Any]) -> Any:
        """An ordinary call, but on integer kernels whose sums cannot saturate."""
        raise NotImplementedError("its loader has no other kernels")

    def keeping(self, runs: Sequence[Sequence[tuple[str, str]]]) -> AbstractContextManager[tuple[list[str], str]]:
        """Inside this context, these ops compute in float32. Each is a layer and a place, and a run stays unbroken.

        It gives the names of the parts that it keeps, and a sentence with {names} that tells a user how to do so.
        """
        raise NotImplementedError("its loader cannot keep a part of it in float32")

    def gradients(self, inputs: dict[str, Any], wanted: Sequence[str], upstream: Upstream) -> Gradients:
        """Those of the wanted inputs, and those of its trained weights. One that does not exist is None."""
        raise NotImplementedError("its loader gives none")

    def start_sequence(self) -> Callable[[dict[str, Any]], Any]:
        """A function that is called like the model with each piece of one sequence, and keeps the cache."""
        raise NotImplementedError("it has no start_sequence")

    def only_at(self, positions: Sequence[int]) -> AbstractContextManager[Any]:
        """A call inside this context may return, along axis 1, only the outputs at these positions."""
        return nullcontext()

    def call_like(self, function: Callable[..., Any], inputs: dict[str, Any]) -> Any:
        """Calls a function of the user's with the inputs as the model itself would get them."""
        return function(**inputs)

    def token_ids(self, text: str) -> Sequence[int]:
        raise NotImplementedError("it has no tokenizer")

    def special_ids(self) -> Mapping[str, Sequence[int]] | None:
        """Under "bos" the id that begins a text, and under "eos" those that end one.

        It may add "added" to its vocabulary, "hidden" from its text, "turn" that end one, and all of its "stops".
        """

    def chat(self, messages: Sequence[Mapping[str, str]], tools: Any) -> str | None:
        """The prompt for the next answer, or None if it has no template that takes these messages."""

    def encode(self, texts: list[list[str]], images: list[str]) -> Mapping[str, Any]:
        raise NotImplementedError("it has no tokenizer or processor")

    def sampling_rate(self) -> int:
        raise NotImplementedError("it has no processor of sound")

    def encode_sounds(self, sounds: list[Any], texts: list[list[str]]) -> Mapping[str, Any]:
        """Each sound is one channel of samples at that rate."""
        raise NotImplementedError("it has no processor of sound")

    def tokens(self, ids: list[int]) -> list[str]:
        raise NotImplementedError("it has no tokenizer")


class LoaderModule(Protocol):
    """The module of one framework or kind of file. It needs `load`, `wrap` or both."""

    def load(self, path: str, device: str) -> Any:
        """The model in a file or folder."""
        raise NotImplementedError("Its loader defines no load(path, device).")

    def wrap(self, value: Any, device: str | None) -> Any:
        """The model for a user's value, or None if that is another framework's. With no device it stays where it is."""

    def is_tensor(self, value: Any) -> bool:
        return False

    def from_native(self, tensor: Any) -> Any:
        """An array that shares the tensor's memory where it can, or such an array and the tensor's dtype."""
        return tensor

    def unshare(self, tensor: Any) -> None:
        """Gives a tensor a private copy of its memory, in place."""

    def to_native(self, array: Any, dtype: str, like: Any) -> Any:
        """A tensor with the array's strides if it can have those, on the device of `like` unless that is None."""

    def wants_gradient(self, value: Any) -> bool:
        return False

    def gradients(
        self,
        call: Callable[[dict[str, Any]], Any],
        tensors: dict[str, Any],
        wanted: Sequence[str],
        weights: Mapping[str, Any],
        upstream: Upstream,
    ) -> Gradients:
        """As a model's, for a function that takes the framework's tensors and refers to these weights."""
        raise NotImplementedError("its framework's loader gives none")

    def tapped(self, value: Any, watch: Callable[[Any], Callable[[Any], Any]]) -> Any:
        """The value to go on with. If it is a tensor that gets a gradient, `watch` is shown it.

        That returns a function which is shown the gradient, and may return an array to send on instead.
        """
        return value

    def tracing(self, recorder: Any) -> AbstractContextManager[Any]:
        """As a model's, for a function that takes the framework's tensors."""
        raise NotImplementedError("its loader cannot trace it")

    def poisoning(self) -> AbstractContextManager[Any]:
        """Inside this context, memory that nothing has written holds NaN."""
        return nullcontext()

    def in_float64(self) -> AbstractContextManager[Any]:
        """Inside this context, float64 can be used."""
        return nullcontext()

    def keeping_random_state(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def devices(self) -> list[str]:
        return ["cpu"]

    def setup(self, device: str) -> None:
        """Makes this device the framework's default."""

    def disable_tf32(self) -> None:
        """Makes float32 products keep all of their bits."""

    def versions(self) -> Mapping[str, str]:
        return {}

    def seed(self, number: int) -> None:
        """Seeds the framework, so that a model which is its own target draws the same weights twice."""

    def before_reload(self) -> None:
        """Resets state such as counters of names, before the user's file runs again in this process."""


class _WithDefaults:
    def __init__(self, own: Any, contract: type) -> None:
        self._own, self._contract = own, contract

    def __getattr__(self, name: str) -> Any:
        try:
            return getattr(self._own, name)
        except AttributeError:
            default = getattr(self._contract, name)
        return functools.partial(default, None) if isinstance(default, FunctionType) else default

    def __call__(self, inputs: dict[str, Any]) -> Any:
        return self._own(inputs)


def model(own: Any) -> LoadedModel:
    return cast(LoadedModel, _WithDefaults(own, LoadedModel))


@functools.cache
def loader(module: str) -> LoaderModule:
    return cast(LoaderModule, _WithDefaults(importlib.import_module(module), LoaderModule))


def defined(completed: LoadedModel | LoaderModule) -> list[str]:
    """The public names that it has itself, in the contract or not."""
    return [name for name in dir(cast(_WithDefaults, completed)._own) if not name.startswith("_")]


def names(contract: type) -> list[str]:
    return [name for name in vars(contract) if not name.startswith("_")]


def wrapped(loaders: Iterable[LoaderModule], value: Any, device: str | None) -> LoadedModel | None:
    """The model that one of the loaders makes of a user's value."""
    found = next((own for own in (each.wrap(value, device) for each in loaders) if own is not None), None)
    return None if found is None else model(found)
