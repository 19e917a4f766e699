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
from tensorparity_specs.internal.suspects.edits import Edit, edited

FACTOR = Constant(1.0, (0.5, 2.0))
LIMIT = Constant(1e9, (1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 10.0, 20.0, 50.0))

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
    "quick-gelu": ("x sigmoid(1.702 x)", lambda fp, x: x * fp.sigmoid(1.702 * x)),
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
        yield from _activations(word, f"Each {word}")
    for (kind, name), given in parts.items():
        if kind == ACTIVATION:
            yield from _activations(name, f"The {name}")
        elif kind == CONSTANT:
            yield from _constants(name, given[0], dtype)
        elif kind == AXIS:
            yield from _axes(name, given[2].split(), np.ndim(given[1]))
        else:
            yield from _steps(name, dtype)


def plain(words: str) -> str:
    return words.strip().replace(" ", "-").replace("_", "-")


def _suspect(kind: str, part: str, name: str, summary: str, fix: str, instead: Any, **more: Any) -> Suspect:
    edit = Edit(part=(kind, part), instead=instead, rounds=more.pop("rounds", False))
    return Suspect(plain(name), summary, fix, edit, topic=part, **more)


def _activations(part: str, subject: str) -> Iterator[Suspect]:
    noun = part if "activation" in part else f"{part} activation"
    subject, fix = subject.replace(part, noun), f"Use the {noun} that the spec defines."
    suspect = partial(_suspect, ACTIVATION, part)
    for name, (text, function) in _ACTIVATIONS.items():
        instead = partial(lambda function, _, fp, own, x: fp(function(fp, x)), function)
        yield suspect(f"{name.strip()} {noun}", f"{subject} is {text}.", fix, instead)
    yield suspect(
        f"leaky-relu {noun}",
        f"{subject} is a leaky ReLU with the slope {{value}}.",
        fix,
        lambda slope, fp, own, x: fp(np.where(x > 0, x, slope * x)),
        constant=Constant(0.0, (0.01, 0.2)),
    )


def _constants(part: str, own: float, dtype: str) -> Iterator[Suspect]:
    suspect = partial(_suspect, CONSTANT, part)
    for other in narrower(dtype):
        narrow = partial(round_to, other)
        summary, fix = f"The {part} is held in {other}.", f"Compute the {part} in {dtype}."
        for form in (
            lambda narrow, _, x: narrow(x),
            lambda narrow, _, x: 1 / narrow(1 / np.float64(x)),
            lambda narrow, _, x: narrow(1 / narrow(1 / np.float64(x))),
        ):
            yield suspect(f"{part} in {other}", summary, fix, partial(form, narrow))
    usual = [own / 2, own * 2] if abs(own) > 1e-2 or not own else [1e-12, 1e-8, 1e-6, 1e-4, 1e-2]
    fix = f"Use the {part} that the spec defines, which is {{own}} in this case."
    yield suspect(part, f"The {part} is {{value}}, not {{own}}.", fix, lambda x, _: x, constant=Constant(own, usual))
    summary = f"The {part} is raised to at least {{value}}."
    yield suspect(f"{part} floor", summary, f"Use the {part} as it is.", max, constant=Constant(own, usual))
    summary = f"The {part} is {{value}} times what it should be."
    yield suspect(part, summary, f"Divide the {part} by {{value}}.", lambda x, own: x * own, constant=FACTOR)


def _axes(part: str, names: list[str], axes: int) -> Iterator[Suspect]:
    def moved(axis: int, _: Any, function: Any, x: Value, __: str) -> Value:
        return np.swapaxes(function(np.swapaxes(x, axis, -1)), axis, -1)

    def joined(first: int, _: Any, function: Any, x: Value, __: str) -> Value:
        return function(x.reshape(*x.shape[: min(first, x.ndim - 1)], -1)).reshape(x.shape)

    suspect, fix = partial(_suspect, AXIS, part), f"Take the {part} over the last axis alone."
    yield suspect(f"{part} over all axes", f"The {part} runs over the whole array.", fix, partial(joined, 0))
    labels = {0: "first axis"} | {number - len(names): name for number, name in enumerate(names[:-1])}
    for axis, label in labels.items() if axes > 1 else ():
        yield suspect(f"{part} over wrong axis", f"The {part} runs over the {label}.", fix, partial(moved, axis))
    for first, label in {-2: "the last two axes", 1: "all axes but the first"}.items():
        yield suspect(f"{part} over wrong axes", f"The {part} runs over {label}.", fix, partial(joined, first))


def _steps(part: str, dtype: str) -> Iterator[Suspect]:
    suspect = partial(_suspect, STEP, part)
    for other in narrower(dtype) if dtype in WIDE else ["float16"]:
        harm = ", which overflows past 65,504" if dtype not in WIDE else ""
        wide = dtype if dtype in WIDE else "float32"
        summary, fix = f"The step that gives the {part} is rounded to {other}{harm}.", f"Compute the {part} in {wide}."
        name = f"{part} in {other}" if dtype in WIDE else f"{part} overflow float16"
        yield suspect(name, summary, fix, partial(lambda other, _, x: round_to(other, x), other), rounds=True)
    summary = f"The step that gives the {part} is scaled by {{value}}."
    yield suspect(f"{part} scaled", summary, "Remove that factor.", lambda factor, x: factor * x, constant=FACTOR)
    summary, fix = f"The {part} is clipped at {{value}}, in size.", "Do not clip it."
    yield suspect(f"{part} clipped", summary, fix, lambda most, x: np.clip(x, -most, most), constant=LIMIT)
    summary = f"The step that gives the {part} is capped softly at {{value}}, with tanh."
    yield suspect(
        f"{part} soft cap", summary, "Remove the cap.", lambda most, x: most * np.tanh(x / most), constant=LIMIT
    )
    yield suspect(f"{part} sign lost", f"The sign of the {part} is lost.", "Put it back.", lambda _, x: np.abs(x))
    yield suspect(f"{part} negated", f"The sign of the {part} is wrong.", "Change it.", lambda _, x: -x)
    yield suspect(f"{part} dropped", f"0 stands in place of the {part}.", "Put it back.", lambda _, x: 0 * x)
