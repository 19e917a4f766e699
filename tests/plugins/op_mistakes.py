"""Run in torch's environment by test_op_mistakes.py: which of compare's mistakes give each of some wrong answers?"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

sys.path.insert(0, sys.argv[2])
import weight_mistakes

from tensorparity_torch import backend
from tensorparity_torch.models import mistakes
from tensorparity_torch.models.mistakes.call import Call

WEIGHTS = ("weight", "bias", "w_ih", "w_hh", "b_ih", "b_hh")


def rope(x, positions, base, rotary_dim, interleaved):
    """As models write it."""
    angles = positions[:, None, :, None].to(x.dtype) * (
        1 / base ** (torch.arange(0, rotary_dim, 2, dtype=x.dtype) / rotary_dim)
    )
    part, half = x[..., :rotary_dim], rotary_dim // 2
    if interleaved:
        angles, turned = (
            angles.repeat_interleave(2, -1),
            torch.stack([-part[..., 1::2], part[..., ::2]], -1).flatten(-2),
        )
    else:
        angles, turned = torch.cat([angles, angles], -1), torch.cat([-part[..., half:], part[..., :half]], -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([part * cos + turned * sin, x[..., rotary_dim:]], -1)


class Supposing(TorchFunctionMode):
    """Notes every call, and makes one mistake in the call of this number."""

    def __init__(self, number=None, make=None):
        super().__init__()
        self.calls, self.products, self.number, self.make = [], [], number, make

    def __torch_function__(self, function, types, args=(), kwargs=None):
        call = Call(function.__name__.strip("_"), function, tuple(args), kwargs or {}, recent=tuple(self.products[-2:]))
        result = self.make.run() if len(self.calls) == self.number else call.run()
        self.calls.append(call)
        self.products += [(call, result)] if call.name == "mul" else []
        return result


def answer(spec, arguments, mode):
    tensors = {
        name: torch.tensor(value) if isinstance(value, np.ndarray) else value for name, value in arguments.items()
    }
    with mode:
        result = (rope if spec == "rope" else getattr(backend, spec))(**tensors)
    return result if isinstance(result, dict) else {"output": result}


def suspects(spec, arguments, constants):
    """Each mistake's name, with the arguments and the mode that make it. A fitted one gets each of the constants."""
    answer(spec, arguments, survey := Supposing())
    for number, call in enumerate(survey.calls):
        for mistake in () if getattr(call.x, "is_meta", False) else mistakes.of(call):
            for make in [mistake.make] if isinstance(mistake.make, Call) else map(mistake.make, constants):
                yield mistake.name, arguments, Supposing(number, make)
    weights = {name: array for name, array in arguments.items() if name in WEIGHTS and array is not None}
    # A model has an array for each direction of an LSTM.
    parts = {name: list(array) if spec == "lstm" else [array] for name, array in weights.items()}
    for offer, names in weight_mistakes.offers({name: part[0] for name, part in parts.items()}):
        if "own" not in offer:
            groups = zip(*(parts[name] for name in names), strict=True)
            changed = [weight_mistakes.changed(offer["key"], None, list(group)) for group in groups]
            others = {
                name: np.array([np.broadcast_to(new[n], parts[name][0].shape) for new in changed], float)
                for n, name in enumerate(names)
            }
            yield (
                offer["name"],
                {**arguments, **{n: a.reshape(weights[n].shape) for n, a in others.items()}},
                Supposing(),
            )


def reproducing(spec, arguments, wrong, constants):
    for name, given, mode in suspects(spec, arguments, constants):
        try:
            result = answer(spec, given, mode)
        except (RuntimeError, ValueError, TypeError, IndexError):
            continue
        if all(
            result[n].shape == a.shape and np.allclose(result[n], a, atol=1e-7, equal_nan=True)
            for n, a in wrong.items()
        ):
            return name
    return None


trials = pickle.loads(Path(sys.argv[1]).read_bytes())
print(json.dumps({name: next(filter(None, (reproducing(*one) for one in own)), None) for name, own in trials.items()}))
