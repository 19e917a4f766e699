"""The references against values recorded from Lingvo's real ops and from transformers."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import hf_hub_download

from tensorparity_specs import Arithmetic
from tensorparity_specs._catalog import apply_packing, bert, equality, lambada_logits, pad_to_max, sequence_mask
from tensorparity_specs._evaluation import forward
from tensorparity_specs._suite import instances

LINGVO, BERT = (
    json.loads((Path(__file__).parent / "golden" / name).read_text()) for name in ("lingvo.json", "bert.json")
)
EXACT = Arithmetic()


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


@named(LINGVO["apply_packing"])
def test_apply_packing(case):
    arrays = [np.array(case[name]) for name in ("values", "segment_ids", "segment_pos", "indices_in_input")]
    assert apply_packing.reference(EXACT, *arrays, case["padding"]).tolist() == case["packed"]


@named(LINGVO["pad_to_max"])
def test_pad_to_max(case):
    lengths = np.array([len(row) for row in case["rows"]])
    result = pad_to_max.reference(EXACT, np.concatenate(case["rows"]), lengths, len(case["ids"][0]), 0)
    assert {name: array.tolist() for name, array in result.items()} == {name: case[name] for name in result}


@pytest.fixture(scope="module")
def checkpoint():
    try:
        path = Path(hf_hub_download(BERT["model"], "model.safetensors"))
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {BERT['model']}: {error}")
    assert hashlib.sha256(path.read_bytes()).hexdigest() == BERT["sha256"]
    return {name.removeprefix("bert."): array for name, array in safetensors.numpy.load_file(path).items()}


@named(BERT["cases"])
def test_bert_gives_the_logits_of_transformers(case, checkpoint):
    ids = {name: np.array(case[name]) for name in ("input_ids", "input_mask", "segment_ids")}
    arguments = {**ids, "weights": checkpoint, "num_heads": 12, "eps": 1e-12, "activation": "gelu"}
    result = forward(bert.reference, arguments)(EXACT)
    np.testing.assert_allclose(result["logits"][:, 0], case["logits"], rtol=0, atol=1e-11)
    np.testing.assert_allclose(result["pooled"][:, :4], case["pooled_first4"], rtol=0, atol=1e-11)
    for name in ("embedding", "sequence"):
        np.testing.assert_allclose(result[name][:, 0, :4], case[f"{name}_output_pos0_first4"], rtol=0, atol=1e-11)


def test_the_cubert_origin_case_has_cuberts_rows():
    arguments = next(i for i in instances(bert.SPEC) if i.case.name == "origin-cubert").arguments(0)
    for name in ("input_ids", "input_mask", "segment_ids"):
        assert arguments[name].tolist() == BERT["cases"][0][name]


def test_the_mindspore_origin_case_counts_two():
    arguments = next(instances(equality.EQUAL_COUNT)).arguments(0)
    assert (arguments["x"].tolist(), equality.equal_count(EXACT, **arguments)) == ([1, 20, 5], 2)


def test_sequence_mask_by_hand():
    assert sequence_mask.reference(EXACT, np.array([2, 0, 3]), None).tolist() == [[1, 1, 0], [0, 0, 0], [1, 1, 1]]
    assert sequence_mask.reference(EXACT, np.array([1, 3]), 2).tolist() == [[1, 0], [1, 1]]


def test_lambada_logits_by_hand():
    steps = np.arange(10).reshape(2, 5)
    result = lambada_logits.reference(EXACT, steps[..., None] * 1.0, 100 + steps, np.array([[1, 1, 1, 0, 0], [1] * 5]))
    assert {name: array.tolist() for name, array in result.items()} == {
        "lengths": [3, 5],
        "logits": [[0.0], [7.0]],
        "labels": [101, 108],
    }
