"""Mistakes from public reports of ports that differ. The references give the right answers, and a run names each."""

import numpy as np
import pytest

from tensorparity._subjects.plugins import registry
from tensorparity_specs import Arithmetic
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs


def row(*values):
    return np.array(values, float).reshape(1, 1, 1, -1)


ATTENTION = """
def attention(q, k, v, mask, bias=None):
    scores = (q @ k.mT + (0 if bias is None else bias)) / q.shape[-1] ** 0.5
    scores = scores if mask is None else np.where(mask[:, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v
"""
CONVOLUTION = """
from tensorparity_numpy import vision

def conv2d(x, weight, bias, stride, padding, dilation, groups):
    if padding == "same":
        padding = [(taps - 1) * gap // 2 for taps, gap in zip(weight.shape[2:], dilation)] * 2
    return vision.conv2d(x, weight, bias, stride, padding, dilation, groups)
"""
RESIZE = """
from tensorparity_numpy import vision

def resize(x, size, mode, align_corners, antialias):
    if mode != "bilinear" or align_corners or antialias:
        return vision.resize(x, size, mode, align_corners, antialias)
    for axis, new in zip((2, 3), size):
        old = np.arange(x.shape[axis])
        x = np.apply_along_axis(lambda v: np.interp(np.arange(new) * len(old) / new, old, v).astype(v.dtype), axis, x)
    return x
"""
ROPE = """
from tensorparity_numpy import decoder

def rope(x, positions, base, rotary_dim, interleaved):
    return decoder.rope(x, positions, base, rotary_dim, True)
"""
PAIR = {"stride": [2, 2], "dilation": [1, 1]}
REPORTS = {
    "attention": (
        {
            "q": np.zeros((1, 1, 1, 4)),
            "k": np.zeros((1, 1, 2, 4)),
            "v": np.tile(row(1, 0).mT, 4),
            "mask": None,
            "bias": row(2, 0),
        },
        [0.8808] * 4,
        [0.7311] * 4,
        "bias-scaled",
        ATTENTION,
    ),
    "conv2d": (
        {"x": row(1, 2, 3, 4), "weight": row(1, 1, 1), "bias": None, "padding": "same", "groups": 1, **PAIR},
        [6, 7],
        [3, 9],
        "same-padded-on-both-sides",
        CONVOLUTION,
    ),
    "resize": (
        {"x": row(0, 4), "size": [1, 4], "mode": "bilinear", "align_corners": False, "antialias": False},
        [0, 1, 3, 4],
        [0, 2, 4, 4],
        "no-half-pixel-offset",
        RESIZE,
    ),
    "rope": (
        {"x": row(1, 0, 0, 0), "positions": np.array([[1]]), "base": 1e4, "rotary_dim": 4, "interleaved": False},
        [0.540, 0, 0.841, 0],
        [0.540, 0.841, 0, 0],
        "pairs-interleaved",
        ROPE,
    ),
}
each_report = pytest.mark.parametrize("name", REPORTS)


@each_report
def test_the_reference_and_the_mistake_give_the_reported_values(name):
    arguments, right, wrong, cause, _ = REPORTS[name]
    (mistake,) = (mistake for mistake in SPECS[name].mistakes if mistake.name == cause)
    for reference, expected in ((SPECS[name].reference, right), (mistake.reference, wrong)):
        np.testing.assert_allclose(reference(Arithmetic(), **arguments).ravel(), expected, atol=5e-4)


@each_report
def test_a_run_names_it(cli, port, name):
    *_, cause, source = REPORTS[name]
    run = cli("run", "-b", port(source), "-s", name, "--dtype", "float32", "-j", 1)
    assert run.status == 1
    assert {result["cause"] for result in run.results if result["status"] in ("mismatch", "error")} == {cause}


@each_report
def test_check_names_it_on_the_reported_input(cli, port, tmp_path, name):
    arguments, *_, cause, source = REPORTS[name]
    np.savez(tmp_path / "given.npz", **{key: value for key, value in arguments.items() if value is not None})
    run = cli("check", name, "--inputs", "given.npz", "-b", port(source), "-b", "numpy", "--dtype", "float32")
    assert [(r["status"], r["cause"]) for r in run.results] == [("mismatch", cause), ("pass", None)], run.stdout


PATHS = [  # A fault on the path that a kernel takes for one size and option together.
    ("conv2d", "weight.shape[2:] == (1, 1) and groups > 1"),
    ("conv2d", "weight.shape[2:] == (1, 1) and padding != 'same' and any(padding)"),
    ("conv2d", "weight.shape[2:] == (1, 1) and stride != [1, 1] and bias is not None"),
    ("conv2d", "weight.shape[1] >= 16 and x.shape[2] % 2"),
    ("conv2d", "min(y.shape[2:]) > 64"),
    ("conv_transpose2d", "min(y.shape[2:]) > 64"),
    ("avg_pool2d", "y.shape[2:] == (1, 1) and list(x.shape[2:]) > kernel"),
    ("causal_attention", "q.shape[2] > 64 and 1 < k.shape[1] < q.shape[1]"),
    ("causal_attention", "q.shape[2] == 1 and k.shape[2] > 256 and window"),
    ("causal_attention", "q.shape[2] == 1 and k.shape[2] > 256 and softcap"),
    ("group_norm", "x[0].size // groups > 2**15"),
    ("resize", "antialias and mode == 'bicubic' and x.shape[3] > 32 * size[1]"),
]


@pytest.mark.parametrize(("name", "condition"), PATHS)
def test_some_case_takes_each_path(name, condition):
    calls = (one.arguments(0) for one in instances(SPECS[name]) if (one.dtype, one.case.kind) == ("float32", "value"))
    assert any(eval(condition, {**call, "y": SPECS[name].reference(Arithmetic(), **call)}) for call in calls)


def test_a_mistake_on_one_path_is_named_with_a_case_that_is_spared(cli, port):
    run = cli("run", "-b", port(RESIZE), "-s", "resize", "--dtype", "float32", "-j", 1)
    assert "Only some of the code has this mistake: resize/bicubic-larger/float32" in " ".join(run.stdout.split())
