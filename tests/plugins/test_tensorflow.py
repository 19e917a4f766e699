"""The conventions that TensorFlow and Keras follow where there is no standard answer."""

import pytest

pytestmark = pytest.mark.frameworks

CONVENTIONS = {
    "pack_rnn_sequence/no-sequences/float32": "empty result",
    "pack_rnn_sequence/lengths-below-rows/float32": "raises InvalidArgumentError",
    "sequence_mask/maxlen-zero/int64": "empty result",
    "sequence_mask/no-lengths/int64": "empty result",
    "equal/scalar-first/float32": "broadcasts",
    "equal/mixed-dtypes/int32": "raises InvalidArgumentError",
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


def test_the_cpu_supports_every_case(full_run):
    assert not full_run("tensorflow").statuses["unsupported"]
