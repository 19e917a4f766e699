"""One call of a torch function, in a form that a mistake can change."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Callable

import torch
from torch import Tensor

_OFFER_FIELDS = ("own", "usual", "logarithmic", "topic", "tier", "together", "subtle", "undoes")
_REQUIRED = object()
_CONVOLUTION = {"weight": _REQUIRED, "bias": None, "stride": 1, "padding": 0}
_POOL = {"kernel_size": _REQUIRED, "stride": None, "padding": 0}
_AFFINE = {"weight": None, "bias": None}
_RUNNING = {"running_mean": None, "running_var": None, **_AFFINE}
# The parameters that follow the first, with their defaults. torch's own functions have no signature to read.
_PARAMETERS: dict[str, dict[str, Any]] = {
    **{f"conv{n}d": {**_CONVOLUTION, "dilation": 1, "groups": 1} for n in (1, 2, 3)},
    **{f"conv_transpose{n}d": {**_CONVOLUTION, "output_padding": 0, "groups": 1, "dilation": 1} for n in (1, 2, 3)},
    **{f"max_pool{n}d": {**_POOL, "dilation": 1, "ceil_mode": False} for n in (1, 2, 3)},
    **{f"avg_pool{n}d": {**_POOL, "ceil_mode": False, "count_include_pad": True} for n in (1, 2, 3)},
    "layer_norm": {"normalized_shape": _REQUIRED, **_AFFINE, "eps": 1e-5},
    "rms_norm": {"normalized_shape": _REQUIRED, "weight": None, "eps": None},
    "group_norm": {"num_groups": _REQUIRED, **_AFFINE, "eps": 1e-5},
    "batch_norm": {**_RUNNING, "training": False, "momentum": 0.1, "eps": 1e-5},
    "instance_norm": {**_RUNNING, "use_input_stats": True, "momentum": 0.1, "eps": 1e-5},
    "normalize": {"p": 2.0, "dim": 1, "eps": 1e-12},
    "scaled_dot_product_attention": {
        "key": _REQUIRED,
        "value": _REQUIRED,
        "attn_mask": None,
        "dropout_p": 0.0,
        "is_causal": False,
        "scale": None,
        "enable_gqa": False,
    },
    "interpolate": {
        "size": None,
        "scale_factor": None,
        "mode": "nearest",
        "align_corners": None,
        "recompute_scale_factor": None,
        "antialias": False,
    },
    "pad": {"pad": _REQUIRED, "mode": "constant", "value": None},
    "dropout": {"p": 0.5, "training": True},
    "leaky_relu": {"negative_slope": 0.01},
    "roll": {"shifts": _REQUIRED, "dims": ()},
    "repeat_interleave": {"repeats": _REQUIRED, "dim": None},
    **{name: {"dim": None} for name in ("softmax", "log_softmax", "cumsum", "mean", "sum", "amax", "var", "std")},
    **{name: {"dim": 0} for name in ("cat", "concat", "stack", "unbind")},
    "chunk": {"chunks": _REQUIRED, "dim": 0},
}


@dataclass(frozen=True)
class Call:
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    entered: Tensor | None = None  # what the running module was given, if it has no parts or weights
    recent: Sequence[tuple[Call, Any]] = ()  # the calls just before, with their results
    pieces: Sequence[int] = ()  # the lengths of those in which a target gets this sequence
    result: Any = None  # without any mistake, in a survey

    @property
    def x(self) -> Any:
        return self.args[0] if self.args else next(iter(self.kwargs.values()), None)

    @property
    def is_floating(self) -> bool:
        return isinstance(self.x, Tensor) and self.x.is_floating_point()

    def __getitem__(self, name: str) -> Any:
        parameters = _PARAMETERS[self.name]
        place = list(parameters).index(name) + 1
        return self.args[place] if place < len(self.args) else self.kwargs.get(name, parameters[name])

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def given(self, **named: Any) -> Call:
        """With other values for some parameters."""
        call = self
        for name, value in named.items():
            names = ["x", *_PARAMETERS.get(self.name, ())]
            if name in names[: len(self.args)]:
                call = call.at(names.index(name), value)
            else:
                call = replace(call, kwargs={**call.kwargs, name: value})
        return call

    def at(self, place: int, value: Any) -> Call:
        return replace(self, args=(*self.args[:place], value, *self.args[place + 1 :]))

    def instead(self, compute: Callable[[Call], Any]) -> Call:
        """`compute` gets the call as it is by then, so that a second mistake can still change its arguments."""
        return replace(self, function=lambda *args, **kwargs: compute(replace(self, args=args, kwargs=kwargs)))

    def then(self, after: Callable[[Any], Any]) -> Call:
        return self.instead(lambda call: after(call.run()))

    def maker(self, tensor: Any) -> Call | None:
        return next((call for call, result in self.recent if result is tensor), None)


@dataclass(frozen=True)
class OpMistake:
    """docs/model-loaders.md explains the fields of `more`."""

    name: str  # its id in the host's catalogue
    make: Call | Callable[[float], Call]  # a function of the number that is fitted
    words: dict[str, str]
    more: dict[str, Any]
    form: Any

    @property
    def key(self) -> list[Any]:
        return [self.name, self.words, self.more.get("own"), self.form]

    def offer(self) -> dict[str, Any]:
        return {"key": self.key, "name": self.name, "words": self.words, **self.more}


def mistake(name: str, make: Any, form: Any = None, **details: Any) -> OpMistake:
    """`details` are fields of the offer, and words for its sentences. `form` tells apart two that read the same."""
    more = {key: value for key, value in details.items() if key in _OFFER_FIELDS}
    words = {key: str(value) for key, value in details.items() if key not in _OFFER_FIELDS}
    return OpMistake(name, make, words, more, form)


def fitted(name: str, make: Any, own: float, usual: Sequence[float] = (), **details: Any) -> OpMistake:
    return mistake(name, make, own=float(own), usual=[float(value) for value in usual], **details)


def each(value: Any, axes: int) -> list[Any]:
    """A setting that may be one number for all axes."""
    values = list(value) if isinstance(value, (tuple, list, torch.Size)) else [value]
    return values * axes if len(values) == 1 else values
