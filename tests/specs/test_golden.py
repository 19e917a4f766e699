"""The references against values recorded from Lingvo's real ops and from transformers."""

import hashlib
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tensorparity_specs import Arithmetic
from tensorparity_specs._catalog.bert import bert, bert_tokenize, wordpiece
from tensorparity_specs._catalog.masking import equality, lambada_logits, sequence_mask
from tensorparity_specs._catalog.packing import apply_packing, mlperf_batch, pack_sequences, pad_to_max
from tensorparity_specs.internal.evaluation import forward
from tensorparity_specs.internal.suite import instances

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


@named(LINGVO["pack_sequences"])
def test_pack_sequences(case):
    arguments = {name: np.array(case[name]) for name in ("src_lengths", "tgt_lengths")}
    result = pack_sequences.reference(EXACT, **arguments, **{n: case[n] for n in ("src_width", "tgt_width", "rows")})
    assert {name: array.tolist() for name, array in result.items()} == case["outputs"]


@named(LINGVO["mlperf_batch"])
def test_mlperf_batch(case):
    def joined(feature):
        return np.concatenate([r[feature] for r in case["records"]]) if feature in case["records"][0] else None

    arguments = {name: case[name] for name in ("bucket_bounds", "batch_limits", "src_max_length", "tgt_max_length")}
    for side, name, feature in (("src", "sources", "inputs"), ("tgt", "targets", "targets")):
        arguments |= {
            name: joined(feature),
            f"{side}_lengths": np.array([len(record[feature]) for record in case["records"]]),
            f"{side}_segment_ids": joined(f"{feature}_segmentation"),
            f"{side}_segment_pos": joined(f"{feature}_position"),
        }
    result = mlperf_batch.reference(EXACT, **arguments, sos_id=0)
    assert result.pop("shapes").tolist() == [[*np.shape(b["src_ids"]), len(b["tgt_ids"][0])] for b in case["batches"]]
    assert result.keys() == case["dtypes"].keys()
    for name, array in result.items():
        assert array.tolist() == [value for batch in case["batches"] for row in batch[name] for value in row], name
        assert array.dtype.kind == np.dtype(case["dtypes"][name]).kind


@pytest.fixture(scope="module")
def vocab(hub_model):
    return (hub_model(BERT["model"]) / "vocab.txt").read_text().removesuffix("\n").split("\n")


def test_wordpiece_gives_the_ids_of_googles_tokenizer(vocab):
    ids = {token: index for index, token in enumerate(vocab)}
    found = {case["name"]: wordpiece.tokenize(case["text"], ids, True) for case in BERT["tokenized"]}
    assert found == {case["name"]: case["ids"] for case in BERT["tokenized"]}


def test_the_chinese_pairs_give_the_inputs_of_transformers(vocab):
    case = BERT["cases"][1]
    assert {name: case[name] for name in ("text_a", "text_b")}.items() <= bert_tokenize.ORIGIN.items()
    result = bert_tokenize.reference(EXACT, **bert_tokenize.ORIGIN, vocab=vocab, lower_case=True)
    assert {name: array.tolist() for name, array in result.items()} == {name: case[name] for name in result}


def test_our_own_vocabulary_covers_the_chinese_pairs():
    arguments = next(instances(bert_tokenize.SPEC)).arguments(0)
    ids = bert_tokenize.reference(EXACT, **arguments)["input_ids"][1]
    assert "".join(arguments["vocab"][n] for n in ids if n) == "[CLS]知乎[SEP]知乎发现更大的世界[SEP]"


def test_pair_truncation_pops_from_the_longer_text_and_on_a_tie_from_the_second():
    for first, second, room in itertools.product(range(9), repeat=3):
        kept = [first, second]
        while sum(kept) > room:
            kept[kept[0] <= kept[1]] -= 1
        assert wordpiece.truncate(first, second, room) == tuple(kept)


@pytest.fixture(scope="module")
def checkpoint(hub_model):
    path = hub_model(BERT["model"]) / "model.safetensors"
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
