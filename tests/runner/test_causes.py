"""Causes that take experiments: several at once, families, fitted constants, and mistakes below the noise."""

import json
import resource
from functools import partial

import numpy as np
import pytest

NORM = """
def layer_norm(x, weight, bias, eps):
    dtype, x = x.dtype, x.astype(np.promote_types(x.dtype, np.float32))
    mean = x.mean(-1, keepdims=True)
    variance = ((x - mean) ** 2).mean(-1, keepdims=True)
    return ((x - mean) / np.sqrt(variance + eps) * weight + bias).astype(dtype)
"""
ATTENTION = """
def attention(q, k, v, mask):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if mask is not None:
        scores = np.where(mask[:, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v
"""
TILED = """
def attention(q, k, v, mask):
    scores = q @ k.mT * q.shape[-1] ** -0.5
    if mask is not None:
        scores = np.where(mask[:, None], scores, -np.inf)
    top, total, result = np.full_like(q[..., :1], -1e30), 0, 0
    for start in range(0, k.shape[2], 16):
        part = scores[..., start : start + 16]
        new_top = np.maximum(top, part.max(-1, keepdims=True))
        weights, fade, top = np.exp(part - new_top), np.exp(top - new_top), new_top
        total = total * fade + weights.sum(-1, keepdims=True)
        result = result * fade + weights @ v[..., start : start + 16, :]
    return result / total
"""
GRU = """
def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)

def gru(x, h0, lengths, w_ih, w_hh, b_ih, b_hh, direction, time_major):
    x = x.swapaxes(0, 1) if time_major else x
    (batch, steps, _), size = x.shape, w_hh.shape[-1]
    live = np.arange(steps) < (np.full(batch, steps) if lengths is None else lengths)[:, None]
    y, final = np.zeros((len(w_hh), batch, steps, size), x.dtype), []
    for d in range(len(w_hh)):
        h = np.zeros((batch, size), x.dtype) if h0 is None else h0[d]
        for t in reversed(range(steps)) if d or direction == "reverse" else range(steps):
            x_r, x_z, x_n = np.split(x[:, t] @ w_ih[d].T + b_ih[d], 3, -1)
            h_r, h_z, h_n = np.split(h @ w_hh[d].T + b_hh[d], 3, -1)
            r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
            n = np.tanh(x_n + r * h_n)
            h = np.where(live[:, t, None], (1 - z) * n + z * h, h)
            y[d, :, t] = np.where(live[:, t, None], h, 0)
        final.append(h)
    y = np.concatenate(y, -1)
    return {"y": y.swapaxes(0, 1) if time_major else y, "h": np.stack(final)}
"""
LAMBADA = """
def lambada_logits(logits, label_ids, input_mask):
    lengths, rows = input_mask.sum(1), np.arange(len(logits))
    return {"lengths": lengths, "logits": logits[rows, lengths - 3], "labels": label_ids[rows, lengths - 2]}
"""
GELU = """
import math

def gelu(x):
    return (x / 2 * (1 + np.vectorize(math.erf)(x.astype(float) / math.sqrt(2)))).astype(x.dtype)
"""
COUNT = "def equal_count(x, y): return np.asarray((x == y).sum())"
ONNX_GRU = (
    *("r, z = sigmoid", "z, r = sigmoid"),
    *("r * h_n", "(r * h) @ w_hh[d, 2 * size :].T + b_hh[d, 2 * size :]"),
)
TANH = "np.vectorize(math.erf)(x.astype(float) / math.sqrt(2))", "np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))"


def spoiled(code, *edits):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    return code


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def norm(row, dtype):
    return {
        "x": np.array([row], dtype),
        "weight": np.ones(len(row), dtype),
        "bias": np.zeros(len(row), dtype),
        "eps": 1e-12,
    }


def attend(keys, depth=4, dtype="float32", **more):
    arrays = {"q": normal(1, 1, 3, depth), "k": 3 * normal(1, 1, keys, depth), "v": normal(1, 1, depth, keys).mT}
    return {name: array.astype(dtype) for name, array in arrays.items()} | more


def scored(*scores):
    """Two queries whose scores are these."""
    k = np.array(scores, "float32").reshape(1, 1, -1, 1)
    return {"q": np.ones((1, 1, 2, 1), "float32"), "k": k, "v": np.array([1, 0], "float32").reshape(k.shape)}


WEIGHTS = {"w_ih": normal(1, 6, 3), "w_hh": normal(1, 6, 2), "b_ih": normal(1, 6), "b_hh": normal(6, 1).T}
REPORTED = {  # the spec, the port, the input, and the cause
    "squares": (
        "layer_norm",
        spoiled(NORM, "(x - mean) ** 2", "(x - mean).astype(dtype) ** 2"),
        norm([300, -300], "float16"),
        "squares-overflow-float16",
    ),
    "one pass": (
        "layer_norm",
        spoiled(NORM, "((x - mean) ** 2).mean(-1, keepdims=True)", "(x * x).mean(-1, keepdims=True) - mean * mean"),
        norm([5000, 5000.5, 5001, 5001.5], "float32"),
        "one-pass-variance",
    ),
    "mask constant": (
        "attention",
        spoiled(ATTENTION, "np.where(mask[:, None], scores, -np.inf)", "scores + ~mask[:, None] * q.dtype.type(-1e9)"),
        attend(4, dtype="float16", mask=np.tri(3, 4, dtype=bool)[None]),
        "mask-constant-overflows-float16",
    ),
    "no maximum": (
        "attention",
        spoiled(ATTENTION, " - scores.max(-1, keepdims=True)", ""),
        scored(100, 101),
        "softmax-without-maximum",
    ),
    "not rescaled": ("attention", spoiled(TILED, "result * fade", "result"), attend(20), "tiles-of-16-not-rescaled"),
    "last tile": (
        "attention",
        spoiled(TILED, "k.shape[2], 16", "max(k.shape[2] // 16, 1) * 16, 16"),
        attend(17),
        "partial-tile-of-16-dropped",
    ),
    "whole array": (
        "attention",
        spoiled(ATTENTION, "max(-1, keepdims=True)", "max()", "sum(-1, keepdims=True)", "sum()"),
        scored(0, 0),
        "softmax-over-all-axes",
    ),
    "narrow scale": (
        "attention",
        spoiled(ATTENTION, "q.shape[-1] ** -0.5", "np.float32(q.shape[-1] ** -0.5)"),
        attend(5, depth=3, dtype="float64"),
        "attention-scale-in-float32",
    ),
    "count": (
        "equal_count",
        spoiled(COUNT, ".sum()", ".astype('float16').cumsum()[-1], int"),
        {"x": np.ones(2049, "float32"), "y": np.ones(2049, "float32")},
        "counted-in-float16",
    ),
    "padded end": (
        "gru",
        spoiled(GRU, "final.append(h)", "final.append(h if d or direction == 'reverse' else y[d, :, -1])"),
        {"x": normal(2, 3, 3), "lengths": np.array([1, 3]), **WEIGHTS, "direction": "forward", "time_major": False},
        "final-state-from-padded-end",
    ),
    "last position": (
        "lambada_logits",
        spoiled(LAMBADA, "logits[rows, lengths - 3]", "logits[:, -1]"),
        {"logits": normal(2, 5, 3), "label_ids": np.ones((2, 5), int), "input_mask": np.tri(2, 5, 2, dtype=int)},
        "logits-from-last-position",
    ),
}


def causes(run):
    return {result["cause"] for result in run.results if result["status"] == "mismatch"}


@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_mistake_is_named_on_its_small_input(cli, port, tmp_path, name):
    spec, code, arguments, cause = REPORTED[name]
    np.savez(tmp_path / "inputs.npz", **arguments)
    run = cli("check", spec, "--inputs", "inputs.npz", "-b", port(code))
    assert causes(run) == {cause}, run.text
    assert "Fix:" in run.stdout


@pytest.mark.parametrize(
    ("spec", "code", "cause", "words"),
    [
        ("gru", spoiled(GRU, *ONNX_GRU), "gate-order+reset-before-projection", "linear_before_reset"),
        (
            "gru",
            spoiled(GRU, *ONNX_GRU, "0.5 + 0.5 * np.tanh(x / 2)", "np.clip(0.2 * x + 0.5, 0, 1)"),
            "gate-order+hard-sigmoid-gate-activation+reset-before-projection",
            "hard sigmoid",
        ),
        (
            "gru",
            spoiled(GRU, "np.tanh(x_n + r * h_n)", "np.maximum(x_n + r * h_n, 0)"),
            "relu-candidate-activation",
            "",
        ),
        (
            "gru",
            spoiled(GRU, "x_r, x_z, x_n =", "x_n, x_r, x_z =", "h_r, h_z, h_n =", "h_n, h_r, h_z ="),
            "gate-order",
            "",
        ),
        (
            "gru",
            spoiled(
                GRU,
                *ONNX_GRU[:2],
                "h = np.zeros((batch, size), x.dtype) if",
                "h = final[0] if d else 0 * y[0, :, 0] if",
            ),
            "gate-order+state-carried-between-directions",
            "",
        ),
        (
            "attention",
            spoiled(ATTENTION, "** -0.5", "** -0.5\n    scores = 30 * np.tanh(scores / 30)"),
            "scores-soft-cap",
            "at 30",
        ),
        ("attention", spoiled(ATTENTION, "weights / w", "weights[..., ::-1] / w"), "v-reversed", "Sk"),
        ("layer_norm", spoiled(NORM, "+ eps", "+ 3e-4"), "epsilon", "is 3e-4"),
        ("layer_norm", spoiled(NORM, "* weight", "* (1 + weight)"), "weight-plus-one", ""),
        ("layer_norm", spoiled(NORM, "+ eps", "+ 1e-3", " + bias", ""), "bias-dropped+epsilon-1e-3", ""),
        ("layer_norm", spoiled(NORM, "mean(-1,", "mean(0,"), "normalisation-over-wrong-axis", "first axis"),
        ("attention", spoiled(ATTENTION, "q.shape[-1] ** -0.5", "0.125"), "attention-scale", "is 0.125, not"),
        ("attention", spoiled(TILED, "result * fade", "result", "16", "24"), "tiles-of-24-not-rescaled", ""),
        ("gelu", spoiled(GELU, *TANH, "0.044715", "0.04"), "cubic-coefficient+tanh-gelu", "0.04, not 0.044715"),
    ],
)
def test_families_and_several_at_once(cli, port, spec, code, cause, words):
    run = cli("run", "-b", port(code), "-s", spec, "--dtype", "float32", "-k", "value")
    assert cause in causes(run), run.text
    assert all(set(other.split("+")) <= set(cause.split("+")) for other in causes(run) - {None})
    assert words in run.text


@pytest.mark.parametrize(
    ("spec", "code", "clues"),
    [
        (
            "attention",
            spoiled(ATTENTION, "keepdims=True) @ v", "keepdims=True) @ (np.sin(v) if k.shape[2] > 64 else v)"),
            ["fails only when Sk > 64"],
        ),
        (
            "gru",
            spoiled(GRU, "final.append(h)", "final.append(np.sin(h) if time_major else h)"),
            ["fails only when time_major is True"],
        ),
        ("gelu", spoiled(GELU, ".astype(x.dtype)", ".astype(x.dtype) * x.shape[-1]"), ["is the right one times"]),
        (
            "gelu",
            spoiled(GELU, "return (", "return np.roll(", ")).astype(x.dtype)", "), 1, -1).astype(x.dtype)"),
            ["shifted by 1"],
        ),
        (
            "layer_norm",
            spoiled(NORM, "+ bias", "+ np.append(bias[:-1], 0)"),
            ["like a bias"],
        ),
    ],
)
def test_without_a_cause_it_says_what_is_known(cli, port, spec, code, clues):
    run = cli("run", "-b", port(code), "-s", spec, "--dtype", "float32", "-k", "value")
    assert causes(run) == {None}, run.text
    assert all(clue in run.text for clue in clues), run.text


HALF_ONLY = "\ndef supports(spec, dtype, device): return dtype == 'float16'"


@pytest.mark.parametrize(
    ("spec", "code", "cause"),
    [
        ("gelu", spoiled(GELU, *TANH), "tanh-gelu"),
        ("layer_norm", spoiled(NORM, "+ eps", "+ 1e-5"), "epsilon-1e-5"),
        ("layer_norm", spoiled(NORM, "+ eps", "+ max(eps, 1e-3)"), "epsilon-floor"),
        ("gelu", GELU, None),
        ("layer_norm", NORM, None),
    ],
)
def test_half_precision_drowns_no_known_mistake(cli, port, spec, code, cause):
    run = cli("run", "-b", port(code + HALF_ONLY), "-s", spec)
    assert causes(run) - {None} == ({cause} if cause else set()), run.text
    assert run.status == bool(cause)
    for result in [result for result in run.results if "known mistake's direction" in result.get("message", "")][:1]:
        assert "no single call shows" in cli("explain", "tensorparity-report", result["case"]).text


def test_no_experiment_takes_more_memory_than_the_spec_allows(spawn, read_run, port):
    """Ignoring maxlen would make a row as long as the longest length, which is 2**31 in one case."""
    code = "def sequence_mask(lengths, maxlen): return np.arange(maxlen or lengths.max()) <= lengths[:, None]"
    limited = partial(resource.setrlimit, resource.RLIMIT_AS, (2**33, 2**33))
    run = read_run(spawn("run", "-b", port(code), "-k", "sequence_mask and value", preexec_fn=limited))
    assert (run.status, run.statuses["not_run"]) == (1, 0), run.text
    assert len(causes(run) - {None}) == 1


def test_fewer_bits_than_declared_still_show_a_convention(cli, port):
    code = spoiled(
        ATTENTION,
        "return weights / weights.sum(-1, keepdims=True) @ v",
        "return np.nan_to_num(weights / weights.sum(-1, keepdims=True) @ v).astype('float16').astype(v.dtype)",
    )
    assert cli("run", "-b", port(code), "-k", "fully-masked-query").results[0]["convention"] == "zeros"


def test_the_search_says_when_its_time_ended_it(cli, port):
    run = cli("run", "-b", port(spoiled(GRU, *ONNX_GRU)), "-k", "gru/forward/float32", "--search-time", 0)
    assert (run.status, causes(run)) == (1, {None})
    assert "ended by its limit of 0 s" in run.text


def test_a_failure_that_was_accepted_without_a_cause_stays_known(cli, port, tmp_path):
    flags = "run", "-b", port(spoiled(GRU, *ONNX_GRU)), "-k", "gru/forward/float32"
    cli(*flags, "--search-time", 0, "--out", "before")
    assert causes(cli(*flags, "--out", "after")) != {None}
    assert "Changed failures" not in cli("diff", "before", "after").text
    cli("accept", "before")
    assert [cli(*flags).status, cli("merge", "after", "--out", "merged").status] == [0, 0]
    assert json.loads((tmp_path / "merged" / "report.json").read_text())["results"][0]["known"]
