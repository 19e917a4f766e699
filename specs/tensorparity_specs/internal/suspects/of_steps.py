"""Families of mistakes in a reference's named parts: any activation, constant, axis, or step in a lower precision."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorparity_core.dtypes import WIDE, narrower, round_to
from tensorparity_core.suspects import Constant, Suspect
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._spec import Arguments, Reference
from tensorparity_specs._steps import ACTIVATION, AXIS, CONSTANT, STEP
from tensorparity_specs.internal.evaluation import forward
from tensorparity_specs.internal.suspects.edits import Edit, catalogued, edited

FACTOR = Constant(1.0, (0.5, 2.0))
LIMIT = Constant(1e9, (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 10.0, 20.0, 50.0))
SMALL = (1e-12, 1e-8, 1e-6, 1e-4, 1e-2)  # where to start fitting a constant such as an epsilon

# By name: what to call it, and the function.
_ACTIVATIONS: dict[str, tuple[str, Callable[[Arithmetic, Value], Value]]] = {
    "sigmoid": ("a sigmoid", lambda fp, x: fp.sigmoid(x)),
    "tanh": ("tanh", lambda fp, x: fp.tanh(x)),
    "relu": ("ReLU", lambda fp, x: np.maximum(x, 0)),
    "hard-sigmoid": ("the hard sigmoid of Keras 2 and ONNX, 0.2 x + 0.5", lambda fp, x: np.clip(0.2 * x + 0.5, 0, 1)),
    "hard-sigmoid ": ("the hard sigmoid x / 6 + 0.5", lambda fp, x: np.clip(x / 6 + 0.5, 0, 1)),
    "hard-tanh": ("a hard tanh", lambda fp, x: np.clip(x, -1, 1)),
    "softsign": ("softsign", lambda fp, x: x / (1 + np.abs(x))),
    "silu": ("SiLU", lambda fp, x: x * fp.sigmoid(x)),
    "sigmoid-gelu": ("x sigmoid(1.702 x)", lambda fp, x: x * fp.sigmoid(1.702 * x)),
    "gelu": ("GELU", lambda fp, x: x / 2 * (1 + fp.erf(x / np.sqrt(2)))),
    "hard-swish": ("hard swish", lambda fp, x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "relu6": ("ReLU6", lambda fp, x: np.clip(x, 0, 6)),
    "elu": ("ELU", lambda fp, x: np.where(x > 0, x, np.expm1(np.minimum(x, 0)))),
    "softplus": ("softplus", lambda fp, x: np.logaddexp(x, 0)),
    "mish": ("Mish", lambda fp, x: x * fp.tanh(np.logaddexp(x, 0))),
    "missing": ("left out", lambda fp, x: x),
}


class _Survey(dict[tuple[str, str], Any]):
    """Stands in for the edits, changes nothing, and notes each part with what it was first given."""

    def __bool__(self) -> bool:
        return True

    def get(self, key: tuple[str, str], default: Any = None) -> Any:
        def unchanged(*given: Any) -> Any:
            self.setdefault(key, given)
            return (
                given[0] if key[0] in (STEP, CONSTANT) else given[0](given[1]) if key[0] == AXIS else given[1](given[2])
            )

        return unchanged


def suspects(reference: Reference, arguments: Arguments, dtype: str) -> Iterator[Suspect]:
    parts = _Survey()
    with contextlib.suppress(ValueError, TypeError, IndexError):
        forward(reference, arguments)(edited(Arithmetic(), parts))
    last_words = [(kind, name.rpartition(" ")[2]) for kind, name in parts if kind == ACTIVATION]
    for _, word in dict.fromkeys(key for key in last_words if last_words.count(key) > 1):
        yield from _activations(word, "Each")
    for (kind, name), given in parts.items():
        if kind == ACTIVATION:
            yield from _activations(name, "The")
        elif kind == CONSTANT:
            yield from _constants(name, given[0], dtype)
        elif kind == AXIS:
            yield from _axes(name, given[2].split(), np.ndim(given[1]))
        else:
            yield from _steps(name, dtype)


def _suspect(kind: str, part: str, name: str, instead: Any, rounds: bool = False, **details: Any) -> Suspect:
    return catalogued(name, Edit(part=(kind, part), instead=instead, rounds=rounds), part, part=part, **details)


def _activations(part: str, which: str) -> Iterator[Suspect]:
    noun = part if "activation" in part else f"{part} activation"
    right = f"the {noun} that the spec defines"
    suspect = partial(_suspect, ACTIVATION, part, "{choice}-{setting}", which=which, setting=noun, right=right)
    for name, (text, function) in _ACTIVATIONS.items():
        instead = partial(lambda function, _, fp, own, x: fp(function(fp, x)), function)
        yield suspect(instead, choice=name.strip(), what=text)
    yield suspect(
        lambda slope, fp, own, x: fp(np.where(x > 0, x, slope * x)),
        choice="leaky-relu",
        what="a leaky ReLU with the slope {value}",
        constant=Constant(0.0, (0.01, 0.2)),
    )


def _constants(part: str, own: float, dtype: str) -> Iterator[Suspect]:
    suspect = partial(_suspect, CONSTANT, part)
    for other in narrower(dtype):
        for form in (
            lambda narrow, _, x: narrow(x),
            lambda narrow, _, x: 1 / narrow(1 / np.float64(x)),
            lambda narrow, _, x: narrow(1 / narrow(1 / np.float64(x))),
        ):
            yield suspect("{part}-in-{dtype}", partial(form, partial(round_to, other)), dtype=other, wide=dtype)
    constant = Constant(own, (own / 2, own * 2) if abs(own) > 1e-2 or not own else SMALL)
    yield suspect("{part}", lambda x, _: x, constant=constant)
    yield suspect("{part}-floor", max, constant=constant)
    yield suspect("{factor}", lambda x, own: x * own, constant=FACTOR, factor=part)


def _axes(part: str, names: list[str], axes: int) -> Iterator[Suspect]:
    def moved(axis: int, _: Any, function: Any, x: Value, __: str) -> Value:
        return np.swapaxes(function(np.swapaxes(x, axis, -1)), axis, -1)

    def joined(first: int, _: Any, function: Any, x: Value, __: str) -> Value:
        return function(x.reshape(*x.shape[: min(first, x.ndim - 1)], -1)).reshape(x.shape)

    suspect = partial(_suspect, AXIS, part)
    yield suspect("{part}-over-all-axes", partial(joined, 0))
    labels = {0: "first axis"} | {number - len(names): name for number, name in enumerate(names[:-1])}
    for axis, label in labels.items() if axes > 1 else ():
        yield suspect("{part}-over-wrong-axis", partial(moved, axis), axis=f"the {label}")
    for first, label in {-2: "the last two axes", 1: "all axes but the first"}.items():
        yield suspect("{part}-over-wrong-axes", partial(joined, first), axes=label)


def _steps(part: str, dtype: str) -> Iterator[Suspect]:
    suspect = partial(_suspect, STEP, part)
    name = "{part}-in-{dtype}" if dtype in WIDE else "{part}-overflow-float16"
    for other in narrower(dtype) if dtype in WIDE else ["float16"]:
        yield suspect(
            name, partial(lambda other, _, x: round_to(other, x), other), rounds=True, dtype=other, wide=dtype
        )
    yield suspect("{part}-scaled", lambda factor, x: factor * x, constant=FACTOR)
    yield suspect("{part}-clipped", lambda most, x: np.clip(x, -most, most), constant=LIMIT)
    yield suspect("{part}-soft-cap", lambda most, x: most * np.tanh(x / most), constant=LIMIT)
    yield suspect("{part}-sign-lost", lambda _, x: np.abs(x))
    yield suspect("{part}-negated", lambda _, x: -x)
    yield suspect("{part}-dropped", lambda _, x: 0 * x)
