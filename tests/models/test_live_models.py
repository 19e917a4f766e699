"""Functions and modules of this very process, which must be as they were afterwards."""

import itertools
import os
import signal
import sys
import sysconfig

import numpy as np
import pytest

import tensorparity

X = np.random.default_rng(1).standard_normal((4, 16), "float32")


@pytest.fixture
def weights():
    return np.random.default_rng(0).standard_normal((16, 16), "float32") / 4


def test_a_bug_is_placed_and_named_and_the_shared_weights_stay(weights):
    def source(x):
        hidden = np.tanh(x @ weights)
        return hidden @ weights

    def transposed(x):
        hidden = np.tanh(x @ weights.T)
        return hidden @ weights.T

    before, given = weights.copy(), X.copy()
    report = tensorparity.compare(source, transposed, lambda x: source(x.astype("d")), inputs={"x": given})
    assert {(r.backend, r.status) for r in report.results} == {("transposed", "mismatch"), ("target", "pass")}
    assert (report.results[0].cause, report.results[0].culprit.op) == ("weights-transposed", "hidden")
    assert (weights.tobytes(), given.tobytes()) == (before.tobytes(), X.tobytes())


def test_a_target_never_sees_the_weights_that_were_rounded_for_the_source(weights):
    before, seen = weights.tobytes(), set()

    def target(x):
        seen.add(weights.tobytes())
        return (x @ weights).astype("e")

    report = tensorparity.compare(lambda x: x @ weights, target, inputs={"x": X}, dtypes=["float16"])
    assert (tensorparity.exit_status(report), seen, weights.tobytes()) == (0, {before}, before)


@pytest.mark.parametrize("call", [1, 14, 20])
def test_an_interrupt_leaves_the_weights_as_they_were(weights, call):
    before, calls = weights.tobytes(), itertools.count(1)

    def source(x):
        if next(calls) == call:
            os.kill(os.getpid(), signal.SIGINT)
        return x @ weights

    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tensorparity.compare(source, lambda x: x.astype("d") @ weights, inputs={"x": X})
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert (weights.tobytes(), sys.gettrace()) == (before, None)


def test_a_live_model_against_a_file(tmp_path, network):
    report = tensorparity.compare(tmp_path / "source.py", lambda x: x, search_time=0)
    assert {result.status for result in report.results} == {"mismatch"}


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([3], {"inputs": {"x": X}}, "Give a model, a function or a path"),
        ([np.tanh], {"inputs": [X]}, "Give a dict of NumPy arrays"),
        ([np.tanh], {"inputs": {"x": None}}, "no arrays of real numbers"),
        ([lambda x: x], {"inputs": {"y": X}}, "has no input named 'y'"),
        ([lambda x: x], {"inputs": {"x": X}, "device": "cuda"}, "those run on the CPU"),
    ],
)
def test_what_cannot_be_compared_is_refused(models, options, message):
    with pytest.raises(tensorparity.UsageError, match=message):
        tensorparity.compare(*models, **options)


@pytest.mark.frameworks
def test_torch_modules_are_converted_and_run_as_copies(script):
    script(
        "torch",
        f"""
        import copy, site, numpy as np, torch
        site.addsitedir({sysconfig.get_path("purelib")!r})
        import tensorparity
        from torch import nn

        source = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Linear(16, 8)).eval()
        wrong, training = copy.deepcopy(source), copy.deepcopy(source).train()
        wrong[2].approximate = "tanh"
        states = lambda: [(t.dtype, t.tolist()) for m in (source, wrong, training) for t in m.state_dict().values()]
        before, inputs = states(), dict(input=torch.randn(4, 16))

        assert tensorparity.exit_status(tensorparity.compare(source, inputs=inputs, dtypes=["bfloat16"])) == 0
        around = lambda input: training(torch.from_numpy(input)).detach()
        report = tensorparity.compare(source, wrong, around, inputs=inputs, search_time=5)
        assert (report.results[0].cause, report.results[0].culprit.layer) == ("tanh-gelu", "2")
        assert states() == before
        """,
    )
