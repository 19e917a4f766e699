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


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_arithmetic_in_half_precision_is_unsupported(full_run, backend):
    unsupported = [result for result in full_run(backend).results if result["status"] == "unsupported"]
    assert {r["dtype"] for r in unsupported} == {"float16", "bfloat16"}
    assert {r["spec"] for r in unsupported} == {"attention", "gru_cell", "gru", "gelu", "layer_norm", "bert"}
