import pytest

pytestmark = pytest.mark.frameworks

BACKENDS = ["paddle", "paddle-cells"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("case", "convention"),
    [
        ("sequence_mask/maxlen-zero/int64", "raises RuntimeError"),
        ("sequence_mask/no-lengths/int64", "empty result"),
        ("equal/scalar-first/float32", "raises ValueError"),
        ("equal/mixed-dtypes/int32", "raises TypeError"),
        ("equal/shapes-that-broadcast/float32", "broadcasts"),
        ("attention/fully-masked-query/float32", "NaN"),
        ("gru/length-zero/float32", "keeps the initial state"),
        ("bert_tokenize/line-separator/int32", "unknown word"),
        ("bert_tokenize/empty-second-text/int32", "one separator"),
    ],
)
def test_conventions_that_both_backends_follow(full_run, backend, case, convention):
    assert full_run(backend).result(case)["convention"] == convention


def test_the_two_grus_differ_at_padded_steps(full_run):
    fused, cells = (full_run(backend).result("gru/padded-steps/float32") for backend in BACKENDS)
    assert fused["convention"] == "zeros"
    assert cells["convention"] == "applies the cell to the frozen state"


def test_the_cells_treat_a_length_above_the_steps_as_all_of_them(full_run):
    assert full_run("paddle-cells").result("gru/length-above-steps/float32")["convention"] == "treats it as T"


def test_only_the_fused_gru_has_wrong_gradients_in_reverse(full_run):
    fused, cells = (full_run(backend).result("gru/grad-reverse-ragged/float32") for backend in BACKENDS)
    assert fused["finding"] == "paddle-fused-gru-reverse-gradient"
    assert cells["status"] == "pass"


def kernels(run, case):
    return set(run.report["kernels"][run.result(case)["kernels"]])


def test_the_evidence_tells_the_rnn_kernel_from_the_loop_over_cells(full_run):
    case = "gru/grad-reverse-ragged/float32"
    fused, cells = (full_run(backend) for backend in BACKENDS)
    assert (fused.result(case)["route"], cells.result(case)["route"]) == ("native", "generic")
    assert {"rnn", "rnn_grad"} <= kernels(fused, case)
    assert {"matmul", "sigmoid", "matmul_grad", "sigmoid_grad"} <= kernels(cells, case)
    assert not {"matmul", "uniform"} & kernels(fused, case)
    assert "rnn" not in kernels(cells, case)


def test_every_native_kernel_of_the_cpu_is_seen(full_run):
    passes = [r for r in full_run("paddle").results if r["status"] == "pass" and r["kind"] != "invalid"]
    assert {result["output_device"] for result in passes} == {"cpu"}
    native = {result["spec"] for result in passes if result["route"] == "native"}
    assert native == {
        "sequence_mask", "equal", "not_equal", "gru", "lstm", "gelu", "layer_norm", "bert_tokenize", "conv2d",
        "conv_transpose2d", "max_pool2d", "avg_pool2d", "batch_norm", "group_norm", "resize",
    }  # fmt: skip
