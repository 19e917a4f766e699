"""What a spec knows can go wrong with an op, `compare` tries on a torch model's call of that op."""

import json
import os
import pickle
import subprocess
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import pytest

import tensorparity_torch
from tensorparity._execution.planning import targets
from tensorparity._subjects.environments import interpreters
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.model import Offer
from tensorparity._subjects.process.remote import models
from tensorparity_specs import Arithmetic
from tensorparity_specs.internal.evaluation import forward
from tensorparity_specs.internal.suite import Instance

REGISTRY = registry.load()
pytestmark = pytest.mark.frameworks

NOT_TRIED = {
    # These change several calls, or what a port does around the op.
    "causal_attention/queries-at-end-of-cache", "causal_attention/softcap-after-mask",
    "causal_attention/softcap-before-scale", "conv2d/same-ignores-dilation", "lstm/cell-state-not-frozen",
    "lstm/final-state-from-last-step", "lstm/reverse-over-padding", "rope/positions-from-first-row",
    "rope/positions-ignored", "rope/rotary-dim-ignored", "conv2d/same-pads-by-less-than-nothing",
    # The search finds this as two mistakes, one in each matrix.
    "lstm/weights-reshaped",
    # These show only in gradients, on NaN, on extreme values, or in values that each port fills in its own way.
    "avg_pool2d/window-starts-in-padding", "lstm/fast-tanh", "lstm/padding-multiplied-by-zero",
    "lstm/padding-read-in-backward", "lstm/reverse-state-lost-in-backward", "max_pool2d/padding-not-low-enough",
    "max_pool2d/window-starts-in-padding", "avg_pool2d/backward-divides-by-kernel", "avg_pool2d/count-stops-at-256",
    # torch makes this one itself, and a port that does not is named for that.
    "resize/nearest-scale-in-float32",
}  # fmt: skip


def in_torch(script, *arguments):
    """What a script beside this file prints in torch's environment, as JSON."""
    (target,) = targets.resolve(REGISTRY, ["torch"])
    python = interpreters.prepare(target, REGISTRY.specs, True, print).python
    variables = {**os.environ, "PYTHONPATH": str(Path(tensorparity_torch.__file__).parents[1])}
    command = [python, Path(__file__).with_name(script), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def trials(spec, mistake):
    """The cases that show the mistake, each with the wrong answer and the constants that a search would fit."""
    for case in (case for case in spec.cases if case.kind == "value" and not case.edit):
        arguments = Instance(spec, case, "float64").arguments(0)
        right, wrong = (forward(one.reference, arguments)(Arithmetic()) for one in (spec, mistake))
        if any(a.shape != wrong[n].shape or np.abs(a - wrong[n]).max() > 1e-5 for n, a in right.items()):
            yield spec.name, arguments, wrong, constants(arguments, mistake)


def constants(arguments, mistake):
    given = mistake.reference.change(**arguments) if hasattr(mistake.reference, "change") else {}
    found = [value for value in given.values() if isinstance(value, float)]
    if "base" in arguments:
        found += [arguments["base"] ** 0.5, arguments["base"] ** (arguments["rotary_dim"] / arguments["x"].shape[-1])]
    return [*found, arguments["q"].shape[-1] ** -0.5] if "q" in arguments else found


def test_each_mistake_of_a_layer_is_tried(tmp_path):
    specs = [s for s in REGISTRY.specs.values() if s.family in ("decoder", "vision") or s.name == "lstm"]
    mistakes = {f"{s.name}/{m.name}": (s, m) for s in specs for m in s.mistakes[::-1]}
    chosen = {name: list(islice(trials(*pair), 4)) for name, pair in mistakes.items() if name not in NOT_TRIED}
    (tmp_path / "trials").write_bytes(pickle.dumps(chosen))
    reproduced = in_torch("op_mistakes.py", tmp_path / "trials", Path(models.__file__).parent)
    assert [name for name, found in reproduced.items() if not found] == []
    assert mistakes.keys() > NOT_TRIED


def test_the_catalogue_words_each_offer_and_keys_tell_them_apart():
    for offers in in_torch("offered_mistakes.py"):
        keys = [json.dumps(offer["key"]) for offer in offers]
        assert len(set(keys)) == len(keys)
        for offer in offers:
            worded = msgspec.convert({**offer, "kind": "op", "key": "", "places": []}, Offer)
            assert worded.summary
            assert worded.own is None or worded.usual
