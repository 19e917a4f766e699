"""assert_same on each framework's own tensors, and gradients across frameworks."""

import sysconfig
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tensorparity

KERNELS = Path(__file__).with_name("kernels")
HEADER = f"""
import site, sys
site.addsitedir({sysconfig.get_path("purelib")!r})
sys.path.insert(0, {str(KERNELS)!r})
import numpy as np, pytest
from tensorparity import UsageError, assert_same

def failure(*given, **options):
    with pytest.raises(AssertionError) as raised:
        assert_same(*given, **options)
    return " ".join(str(raised.value).split())
"""
X = np.random.default_rng(0).standard_normal((8, 32)).astype("float32")


@pytest.fixture
def inside(script):
    """Runs code in a backend's environment, with tensorparity at hand."""
    return lambda backend, code: script(backend, HEADER + textwrap.dedent(code))


def row_sums(x, scale=1.0):
    return scale * np.sum(x, axis=1)


def in_tiles(x, scale=1.0, whole_only=False):
    sums = np.empty(len(x), x.dtype)
    for start in range(0, len(x) - 3 * whole_only, 4):
        sums[start : start + 4] = scale * x[start : start + 4].sum(axis=1)
    return sums


def test_a_right_function_passes_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENSORPARITY_CACHE", str(tmp_path / "cache"))
    report = tensorparity.assert_same(row_sums, in_tiles, [(X, 2.0), {"x": X}])
    assert {"size-8", "size-32", "one-row", "transposed", "new-memory"} < {r.case.split("/")[1] for r in report.results}
    assert not list(tmp_path.iterdir())


def test_a_last_tile_that_is_never_written_is_named_without_our_frames():
    with pytest.raises(AssertionError, match="never-written") as raised:
        tensorparity.assert_same(row_sums, lambda x: in_tiles(x, whole_only=True), (X,))
    assert "shapes that were found are x [1, 1]" in " ".join(str(raised.value).split())
    assert [entry.name for entry in raised.traceback.filter(raised)] == [raised.traceback[0].name]


def test_a_refused_layout_fails_until_it_is_skipped():
    def strict(x):
        assert x.flags.c_contiguous
        return row_sums(x)

    with pytest.raises(AssertionError, match=r"skip=\['transposed'\]"):
        tensorparity.assert_same(row_sums, strict, (X,))
    report = tensorparity.assert_same(row_sums, strict, (X,), skip=["transposed", "sliced"])
    assert {"transposed", "sliced"} <= {gap.name for gap in report.results[0].coverage.gaps}


def test_it_says_so_when_zeros_would_pass():
    with pytest.raises(AssertionError, match="zeros"):
        tensorparity.assert_same(lambda x: (x + 1) - 1 - x, lambda x: 0 * x, (X,))


def test_what_gives_no_gradients_is_refused(cli, network):
    with pytest.raises(tensorparity.UsageError, match="cannot give gradients"):
        tensorparity.assert_same(row_sums, in_tiles, (X,), gradients=True)
    run = cli("compare", "source.py", "source.py", "--gradients")
    assert "eager mode only" in cli("compare", "source.py", "--gradients", "--mode", "compile").text
    assert (run.status, "source.py cannot give gradients" in run.text) == (2, True)


@pytest.mark.frameworks
def test_each_bug_of_a_torch_kernel_is_caught_and_named(inside):
    inside(
        "torch",
        """
        import torch
        from torch_kernels import *

        for dtype in (torch.float32, torch.bfloat16):
            assert_same(rms_norm, fused_norm(), norm_inputs(dtype))
        for bug, cause in BUGS.items():
            said = failure(rms_norm, fused_norm(bug), norm_inputs())
            assert f"cause {cause}:" in said if cause else "cause" not in said, said
        assert "A factor of 1.001" in failure(rms_norm, fused_norm("slope"), norm_inputs(torch.bfloat16))
        assert_same(rms_norm, fused_norm("mean"), norm_inputs(), gradients=False)
        """,
    )


@pytest.mark.frameworks
def test_bugs_that_the_callers_own_inputs_hide(inside):
    inside(
        "torch",
        """
        import torch
        from torch import nn

        class Unweighted(nn.RMSNorm):
            def forward(self, x):
                return nn.functional.rms_norm(x, self.normalized_shape)

        def from_zero(x):
            powers = (x - x.amax(-1, keepdim=True).clamp(min=0)).exp()
            return powers / powers.sum(-1, keepdim=True)

        torch.manual_seed(0)
        x, w, layer = torch.randn(8, 16), torch.randn(16, requires_grad=True), nn.Linear(16, 4).bfloat16()
        assert "other-weights" in failure(nn.RMSNorm(16), Unweighted(16), (x,))
        assert "far-negative-values" in failure(lambda x: x.softmax(-1), from_zero, (x,))
        assert "unequal-axes" in failure(lambda x: x / x.shape[1], lambda x: x / x.shape[0], (x[:, :8],))
        assert "gradient of p.w" in failure(lambda x, p: x * p["w"], lambda x, p: x * p["w"].detach(), (x, dict(w=w)))
        assert "leaves out" in failure(lambda x: (x.sin(), x.cos()), lambda x: (x.sin(),), (x,))
        assert "y afterwards" in failure(lambda x, y: y.add_(x) is None, lambda x, y: y.sub_(x) is None, (x, x + 1))
        assert_same(lambda x: layer(x), lambda x: x @ layer.weight.T + layer.bias, (x.bfloat16().requires_grad_(),))
        ids, table, offset = torch.arange(8), nn.Embedding(8, 4), nn.Embedding(8, 4)
        offset.weight.data = table.weight.data / 2
        assert "has the values of weight" in failure(table, lambda input: offset(input) * 2, (ids,), gradients=True)
        assert_same(nn.LayerNorm(16), nn.LayerNorm(16), (x,), gradients=True)
        """,
    )


@pytest.mark.frameworks
def test_torchs_fused_ops_are_no_alarm(inside):
    inside(
        "torch",
        """
        import torch
        from torch_kernels import fused_ops

        for seed, dtype in enumerate([torch.float32, torch.float16, torch.bfloat16]):
            for pair in fused_ops(seed, dtype).values():
                assert_same(*pair)
        assert_same(*fused_ops(11, torch.float16)["lstm"])  # its gates saturate on the wider inputs
        """,
    )


@pytest.mark.frameworks
def test_a_function_with_its_own_backward_takes_named_inputs_and_advice_names_arguments(inside):
    inside(
        "torch",
        """
        import torch

        class Difference(torch.autograd.Function):
            @staticmethod
            def forward(ctx, a, b):
                return a - b

            @staticmethod
            def backward(ctx, upstream):
                return upstream, -upstream

        y, x = torch.randn(2, 8, 64).unbind()
        for target in (Difference, Difference.apply):
            assert_same(lambda x, y: x - y, target, {"y": y.requires_grad_(), "x": x.requires_grad_()})
        said = failure(lambda x: x.tanh(), lambda x: x.bfloat16().tanh().float(), {"x": x.detach()})
        assert "dtype=bfloat16 judges it so" in said and "--" not in said, said
        """,
    )


@pytest.mark.frameworks
def test_the_callers_state_is_as_it_was_after_a_pass_a_failure_and_ctrl_c(inside):
    inside(
        "torch",
        """
        import os, random, signal, torch
        from torch import nn

        net = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Tanh()).train()
        x = torch.randn(9, 6, requires_grad=True)
        net[0].weight.grad, x.grad, calls = torch.ones(6, 6), torch.ones(9, 6), []

        def state():
            tensors = [x, x.grad, net[0].weight.grad, *net.state_dict().values(), torch.get_rng_state()]
            flags = net.training, net[0].bias.grad, torch.are_deterministic_algorithms_enabled()
            hooks = [len(part._forward_hooks) + len(part._forward_pre_hooks) for part in net.modules()]
            drawn = random.getstate(), np.random.get_state()[2]
            return [own.tolist() for own in tensors], flags, hooks, drawn, np.empty

        def drawing(x):
            torch.rand(1), random.random(), np.random.rand()
            return net(x)

        def interrupted(x):
            calls.append(None)
            if len(calls) == 5:
                os.kill(os.getpid(), signal.SIGINT)
            return drawing(x)

        before = state()
        assert_same(net, drawing, (x,))
        assert state() == before
        assert "gradient-missing" in failure(net, lambda x: drawing(x.detach()), (x,))
        assert state() == before
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            assert_same(net, interrupted, (x,))
        assert state() == before
        """,
    )


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("backend", "setup"),
    [
        ("jax", "import in_jax as port; from jax.numpy import asarray as tensor, tanh; wrong = port.half_slope"),
        (
            "tensorflow",
            "import in_keras as port; from tensorflow import constant as tensor, tanh; wrong = port.half_slope",
        ),
        (
            "paddle",
            "import in_paddle as port; from paddle import to_tensor as tensor, tanh; wrong = port.HalfSlope.apply",
        ),
    ],
    ids=["jax", "tensorflow", "paddle"],
)
def test_functions_and_modules_of_the_other_frameworks(inside, backend, setup):
    inside(
        backend,
        f"""
        {setup}
        x = tensor(port.inputs()["x"])
        assert_same(lambda x: np.tanh(x), tanh, (x,))
        assert_same(tanh, lambda x: -tanh(-x), (x,), gradients=True)
        assert "0.5" in failure(tanh, wrong, (x,), gradients=True)
        assert "multiplied by 0.5" in failure(port.model(), port.wrong(), dict(x=x), gradients=True, skip=["size-*"])
        """,
    )


@pytest.mark.frameworks
def test_a_wrong_backward_op_is_placed_across_frameworks(cli):
    targets = [f"{KERNELS}/in_{name}.py:{own}" for name in ("jax", "keras", "paddle") for own in ("model", "wrong")]
    run = cli("compare", KERNELS / "in_torch.py", *targets, "--gradients")
    failures = {(r["backend"], r["cause"], r["culprit"]["op"]) for r in run.results if r["status"] != "pass"}
    assert failures == {(f"in_{name}:wrong", "gradient-factor-at-op", "tanh") for name in ("jax", "keras", "paddle")}
    assert (
        "gradient of parameter head.bias"
        in run.result("model/inputs-gradients/float32", "in_jax:model")["coverage"]["outputs"]
    )
