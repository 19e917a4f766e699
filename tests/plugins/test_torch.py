import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.frameworks

PLUGINS = Path(__file__).parents[2] / "plugins"
FUSED = "_transformer_encoder_layer_fwd"


@pytest.fixture
def run(full_run):
    return full_run("torch")


def kernels(run, case):
    return run.report["kernels"][run.result(case)["kernels"]]


@pytest.mark.parametrize(
    ("case", "convention"),
    [
        ("attention/fully-masked-query/float32", "zeros"),
        ("gru/padded-steps/float32", "zeros"),
        ("gru/length-zero/float32", "raises RuntimeError"),
        ("bert_tokenize/private-use/int32", "removes it"),
        ("bert_tokenize/special-token-in-text/int32", "special token"),
        ("bert_tokenize/empty-second-text/int32", "two separators"),
    ],
)
def test_conventions(run, case, convention):
    assert run.result(case)["convention"] == convention


def test_the_evidence_tells_the_fused_encoder_from_the_plain_one(run):
    even, odd = "bert/right-padded/float32", "bert/odd-sizes/float32"
    assert (run.result(even)["route"], run.result(odd)["route"]) == ("native", "generic")
    assert FUSED in kernels(run, even)
    assert FUSED not in kernels(run, odd)
    assert "scaled_dot_product_attention" in kernels(run, odd)


def test_the_gru_is_a_loop_on_the_cpu(run):
    assert run.result("gru/grad-reverse-ragged/float32")["route"] == "generic"
    assert {"addmm", "sigmoid_", "sigmoid_backward"} <= set(kernels(run, "gru/grad-reverse-ragged/float32"))


def test_every_native_kernel_of_the_cpu_is_seen(run):
    passes = [result for result in run.results if result["status"] == "pass" and result["kind"] != "invalid"]
    assert {result["output_device"] for result in passes} == {"cpu"}
    native = {result["spec"] for result in passes if result.get("route") == "native"}
    assert native == {
        "pack_rnn_sequence", "equal", "not_equal", "attention", "gelu", "layer_norm", "bert", "lstm", "rms_norm",
        "causal_attention", "conv2d", "conv_transpose2d", "max_pool2d", "avg_pool2d", "batch_norm", "group_norm",
        "resize",
    }  # fmt: skip


def test_both_tracers_agree_and_change_nothing(run):
    # The one that records devices serves GPUs, so no run on the CPU reaches it.
    script = f"""if True:
        import sys
        sys.path.insert(0, {str(PLUGINS)!r})
        import torch
        from tensorparity_torch.evidence import trace_devices, trace_kernels

        layer, x = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), torch.randn(2, 3, 8)
        traces = []
        with torch.no_grad():
            for trace in (trace_kernels, trace_devices):
                with trace() as kernels:
                    y = layer(x)
                assert torch.equal(y, layer(x))
                traces.append(set(kernels))
        assert traces[0] == traces[1] and ({FUSED!r}, "cpu") in traces[0], traces
        assert "torch._dynamo" not in sys.modules

        with trace_devices() as kernels:
            torch.tensor([2, 3]).sort()
        assert not kernels, "lengths belong on the host"
    """
    done = subprocess.run([run.report["backends"][0]["executable"], "-IBc", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_tf32_switch_covers_every_kind_of_kernel_and_leaves_torch_usable(run):
    script = f"""if True:
        import runpy, torch
        runpy.run_path({str(PLUGINS / "tensorparity_torch" / "hardware.py")!r})["disable_tf32"]()
        cudnn = torch.backends.cudnn
        assert [kind.fp32_precision for kind in (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul)] == ["ieee"] * 3
        with cudnn.flags(enabled=False):  # as torch.export does. It raises where the old and new switches disagree.
            pass
    """
    done = subprocess.run([run.report["backends"][0]["executable"], "-IBc", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
