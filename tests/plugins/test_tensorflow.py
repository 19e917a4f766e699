"""The conventions that TensorFlow and Keras follow where there is no standard answer, and the trace of their ops."""

import pytest

pytestmark = pytest.mark.frameworks

CONVENTIONS = {
    "pack_rnn_sequence/no-sequences/float32": "empty result",
    "pack_rnn_sequence/lengths-below-rows/float32": "raises InvalidArgumentError",
    "sequence_mask/maxlen-zero/int64": "empty result",
    "sequence_mask/no-lengths/int64": "empty result",
    "equal/scalar-first/float32": "broadcasts",
    "equal/mixed-dtypes/int32": "raises InvalidArgumentError",
    "mlperf_batch/empty-target/int32": "one position with label 0",
    "mlperf_batch/example-above-max-length/int32": "raises DataLossError",
    "bert_tokenize/control-character/int32": "splits there",
    "bert_tokenize/longest-word/int32": "above 100 bytes is unknown",
    "bert_tokenize/empty-second-text/int32": "two separators",
    "attention/fully-masked-query/float32": "mean of the values",
    "gru/padded-steps/float32": "repeats the last output",
    "gru/padded-steps-reverse/float32": "zeros",
    "gru/length-zero/float32": "keeps the initial state",
    "gru/length-above-steps/float32": "treats it as T",
    "bert/fully-masked-row/float32": "mean of the values",
}


@pytest.mark.parametrize(("case", "convention"), CONVENTIONS.items())
def test_convention(full_run, case, convention):
    assert full_run("tensorflow").result(case)["convention"] == convention


@pytest.mark.parametrize(
    ("case", "route", "ops"),
    [
        ("pad_to_max/origin-lingvo/int32", "native", {"RaggedTensorToTensor"}),
        ("bert_tokenize/words/int32", "native", {"WordpieceTokenizeWithOffsets"}),
        # All of these ops run inside traced functions.
        ("mlperf_batch/buckets/int32", "native", {"PaddedBatchDatasetV2"}),
        ("gru/forward/float32", "generic", {"MatMul", "Sigmoid", "Tanh"}),
        ("gru/grad-forward/float32", "generic", {"SigmoidGrad", "TanhGrad"}),
    ],
)
def test_the_trace_shows_what_ran(full_run, case, route, ops):
    run = full_run("tensorflow")
    result = run.result(case)
    assert (result["route"], result["output_device"]) == (route, "cpu")
    assert ops <= set(run.report["kernels"][result["kernels"]])


def test_the_trace_has_no_generated_names_and_no_set_up(full_run):
    names = {name for names in full_run("tensorflow").report["kernels"].values() for name in names}
    assert "MatMul" in names
    assert not [name for name in names if name.startswith("_") or "Variable" in name or "Random" in name]


def test_building_a_gradient_leaves_nothing_in_the_trace_of_values(full_run):
    run = full_run("tensorflow")
    traces = {r["kernels"] for r in run.results if r["spec"] == "gru" and r["kind"] == "value"}
    names = {name for trace in traces for name in run.report["kernels"][trace]}
    assert "Tanh" in names
    assert not [name for name in names if name.endswith("Grad")]
