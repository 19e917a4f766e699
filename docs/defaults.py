"""Names what each framework's ops do by default, from their answers to the small inputs of defaults_probe.py."""

import itertools
import json
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np

FRAMEWORKS = ["torch", "tensorflow", "paddle", "jax", "onnxruntime", "mindspore", "caffe2"]
PROBE = Path(__file__).with_name("defaults_probe.py")


def one_of(known):
    def name(answer):
        (found,) = (
            n for n, values in known.items() if len(values) == len(answer) and np.allclose(values, answer, atol=2e-3)
        )
        return found

    return name


def epsilon(answer):
    """The input is ±0.001, so the answer is 0.001 / sqrt(0.001² + epsilon)."""
    found = round(1e-6 / answer[-1] ** 2 - 1e-6, 10)
    return f"{found:.2g}".replace("0.001", "1e-3").replace("e-0", "e-")


def gate_order(answer):
    """The four blocks of the bias are -1, 0.3, 1 and 2, the cell starts at 0.5, and the answer is h and c."""
    known = {}
    for order, added in itertools.product(itertools.permutations("ifgo"), (0, 1)):
        gate = dict(zip(order, (-1, 0.3, 1, 2), strict=True))
        i, f, o = (1 / (1 + np.exp(-gate[name] - added * (name == "f"))) for name in "ifo")
        c = f * 0.5 + i * np.tanh(gate["g"])
        known[", ".join(order) + ", with 1 added to f" * added] = [o * np.tanh(c), c]
    return one_of(known)(answer)


QUESTIONS = {
    "same": (
        'Where "same" puts an odd pixel of padding, with a stride of 2',
        one_of({"at the end": [6, 7], "at the start": [3, 9]}),
    ),
    "same_dilated": ('"same" with a dilation', one_of({"pads for it": [4, 6, 4, 6], "ignores it": [3, 6, 9, 7]})),
    "average": ("Padding in an average pool", one_of({"counts as zeros": [2, 2], "is left out": [3, 3]})),
    "ceil": ("A window of `ceil_mode` that starts in the padding", lambda y: {3: "is dropped", 4: "is kept"}[len(y)]),
    "bilinear": (
        "Coordinates of a bilinear resize",
        one_of(
            {"half-pixel centres": [0, 1, 3, 4], "aligned corners": [0, 4 / 3, 8 / 3, 4], "no offset": [0, 2, 4, 4]}
        ),
    ),
    "nearest": (
        "The pixel that a nearest resize reads",
        one_of(
            {
                "`floor(i * old / new)`": [0, 4, 8],
                "`floor((i + 0.5) * old / new)`": [2, 6, 10],
                "`ceil((i + 0.5) * old / new) - 1`": [1, 5, 9],
            }
        ),
    ),
    "cubic": ("The cubic's coefficient", lambda y: one_of({"-0.75": [0.8789], "-0.5": [0.8672]})(y[7:8])),
    "shrinking": ("Antialiasing when an image shrinks", lambda y: "on" if y[0] else "off"),
    **{
        name: (f"Epsilon of {label}", epsilon)
        for name, label in (("layer", "LayerNorm"), ("rms", "RMSNorm"), ("batch", "BatchNorm"), ("group", "GroupNorm"))
    },
    "lstm": ("The order of an LSTM's gates, with g the candidate", gate_order),
}


def answers(pythons):
    """By question and answer, the frameworks that give it. `pythons` has each one's interpreter."""
    found = {question: defaultdict(list) for question, _ in QUESTIONS.values()}
    for framework in (name for name in FRAMEWORKS if name in pythons):
        done = subprocess.run([pythons[framework], "-I", PROBE, framework], capture_output=True, text=True, check=True)
        for key, answer in json.loads(done.stdout.splitlines()[-1]).items():
            question, name = QUESTIONS[key]
            found[question][answer if isinstance(answer, str) else name(answer)].append(framework)
    return found
