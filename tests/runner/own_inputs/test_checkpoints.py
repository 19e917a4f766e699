"""Models as they are saved, and what is refused before a backend starts."""

import json
import pickle
import socket
import subprocess
import sys
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from tensorparity import UsageError
from tensorparity._execution.planning.config import Config
from tensorparity._execution.run import Observer, conduct
from tensorparity._subjects.plugins import registry
from tensorparity._workloads.checkpoint.readers import checkpoint, frozen_graph, vocabulary
from tensorparity._workloads.checkpoint.request import CheckpointRequest
from tensorparity._workloads.readers.columns import Text

REGISTRY = registry.load()
QUERY = "encoder.layer.1.attention.self.query.weight"


def load(path, heads=None):
    return checkpoint.load(str(path), heads, REGISTRY.specs["bert"], False, pytest.fail, pytest.fail)


def assert_same(loaded, weights):
    assert loaded.weights.keys() == weights.keys()
    for name, array in weights.items():
        np.testing.assert_array_equal(loaded.weights[name], array, err_msg=name)


def test_old_names_prefixes_and_extra_tensors(tiny):
    def old(name):
        name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
        return name if name.startswith("classifier") else f"bert.{name}"

    extra = {"cls.predictions.bias": np.zeros(3, np.float32), "bert.embeddings.position_ids": np.arange(40)[None]}
    assert_same(load(tiny.save({old(name): array for name, array in tiny.weights.items()} | extra)), tiny.weights)


def test_shards_in_bfloat16(tiny):
    folder = tiny.save()
    (folder / "model.safetensors").unlink()
    weights = {name: array.astype(ml_dtypes.bfloat16) for name, array in tiny.weights.items()}
    shards = {name: f"model-0000{number % 2 + 1}-of-00002.safetensors" for number, name in enumerate(weights)}
    for shard in set(shards.values()):
        safetensors.numpy.save_file({name: weights[name] for name in shards if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_same(load(folder), weights)
    (folder / shard).unlink()
    with pytest.raises(UsageError, match=f"lists {shard}, which is not in"):
        load(folder)


def field(number, content):
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def freeze(weights, path):
    nodes = []
    for name, array in weights.items():
        name = frozen_graph.original_name(name)
        array = array.T if name.endswith("kernel") else array
        shape = b"".join(field(2, bytes([8, size & 127 | 128, size >> 7])) for size in array.shape)
        tensor = b"\x08\x01" + field(2, shape) + field(4, array.tobytes())
        nodes.append(
            field(1, name.encode()) + field(2, b"Const") + field(5, field(1, b"value") + field(2, field(8, tensor)))
        )
    path.write_bytes(b"".join(field(1, node) for node in nodes))
    return path


def test_a_frozen_graph_and_what_it_needs(tiny):
    graph = freeze(tiny.weights, tiny.folder / "bert.pb")
    assert_same(load(graph, heads=2), tiny.weights)
    with pytest.raises(UsageError, match="Add --heads"):
        load(graph)
    with pytest.raises(UsageError, match="bert/encoder/layer_1/attention/self/query/kernel is missing"):
        load(freeze(tiny.without(QUERY), tiny.folder / "part.pb"), heads=2)
    graph.write_bytes(graph.read_bytes()[:-9])
    with pytest.raises(UsageError, match="is truncated"):
        load(graph, heads=2)


def constant(name, dtype, values):
    """A node with a vector of three. `values` are the encoded fields of its TensorProto, as TensorFlow writes them."""
    tensor = bytes([8, dtype]) + field(2, field(2, bytes([8, 3]))) + values
    value = field(5, field(1, b"value") + field(2, field(8, tensor)))
    return field(1, field(1, name.encode()) + field(2, b"Const") + value)


@pytest.mark.parametrize(
    ("number", "dtype", "values", "expected"),
    [
        (1, "float32", field(5, np.float32([1, 2]).tobytes()), [1, 2, 2]),
        (2, "float64", field(6, np.float64([0.1]).tobytes()), [0.1] * 3),
        (19, "float16", field(13, b"\x80\x80\x03"), [-2] * 3),
        (14, "bfloat16", field(13, b"\x80\x7f"), [1] * 3),
        (1, "float32", b"", [0] * 3),
    ],
)
def test_a_constant_whose_values_are_listed(tmp_path, number, dtype, values, expected):
    tanh = field(1, field(1, b"bert/encoder/layer_0/intermediate/dense/Tanh") + field(2, b"Tanh"))
    (tmp_path / "a.pb").write_bytes(constant("loss/output_bias", number, values) + tanh)
    weights, activation = frozen_graph.read(tmp_path / "a.pb")
    bias = weights["classifier.bias"]
    assert (bias.dtype.name, bias.tolist(), activation) == (dtype, expected, "gelu_tanh")


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (constant("a/output_bias", 1, b"") + constant("b/output_bias", 1, field(5, b"1234")), "output_bias twice"),
        (constant("output_bias", 3, b""), "does not hold floats"),
        (constant("output_bias", 1, field(4, b"1234")), "is truncated"),
        (constant("other", 1, b""), "no frozen BERT"),
        (b'node { name: "output_bias" }', "Name a binary GraphDef"),
    ],
)
def test_a_graph_that_is_not_one_frozen_model(tmp_path, content, phrase):
    (tmp_path / "a.pb").write_bytes(content)
    with pytest.raises(UsageError, match=phrase):
        load(tmp_path / "a.pb", heads=2)


def test_a_graph_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.pb").open("wb") as file:
        file.truncate(2**31 + 2**20)
    with pytest.raises(UsageError, match="2,049 MiB, and the limit is 2,048 MiB"):
        load(tmp_path / "a.pb", heads=2)


def test_protobuf_is_imported_only_for_a_frozen_graph():
    source = (
        "import sys, tensorparity._workloads.checkpoint.readers.checkpoint; print('google.protobuf' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"


def test_a_vocabulary_with_crlf_a_bom_or_only_in_tokenizer_json(tiny):
    folder, warnings = tiny.save(), []
    plain = vocabulary.load(load(folder).files, None, None, pytest.fail)
    assert plain.tokens[:3] == ["[PAD]", "a\u2028b", "[UNK]"]
    (folder / "vocab.txt").write_text("\r\n".join(plain.tokens), encoding="utf-8-sig", newline="")
    assert vocabulary.load(load(folder).files, None, None, pytest.fail) == plain
    assert not vocabulary.load(None, folder / "vocab.txt", None, warnings.append).lower_case
    assert "add --lower-case" in warnings[0]

    (folder / "vocab.txt").unlink()
    (folder / "tokenizer_config.json").unlink()
    model = {"type": "WordPiece", "vocab": {"[PAD]": 0, "b": 2, "a": 1}}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "normalizer": {"lowercase": False}}))
    assert vocabulary.load(load(folder).files, None, None, pytest.fail) == vocabulary.Vocabulary(
        ["[PAD]", "a", "b"], False
    )


@pytest.mark.parametrize("line_end", ["\r", "\r\r\n", " \n"])
def test_a_vocabulary_with_other_line_ends(tmp_path, line_end):
    (tmp_path / "vocab.txt").write_bytes(line_end.join(["[UNK]", "a", "b", " ", ""]).encode())
    assert vocabulary.load(None, tmp_path / "vocab.txt", True, pytest.fail).tokens == ["[UNK]", "a", "b"]


def test_an_empty_line_in_a_vocabulary_keeps_its_id_and_is_named(tmp_path):
    (tmp_path / "vocab.txt").write_text("a\n\nb")
    warnings = []
    assert vocabulary.load(None, tmp_path / "vocab.txt", True, warnings.append).tokens == ["a", "", "b"]
    assert "line 2: empty, but it takes an id" in warnings[0]


def test_nothing_in_tokenizer_json_is_passed_over(tiny):
    folder, warnings = tiny.save(), []
    (folder / "vocab.txt").unlink()

    def saved(ids, **others):
        (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": ids}, **others}))
        return vocabulary.load(load(folder).files, None, None, warnings.append)

    saved({"a": 0}, normalizer={"handle_chinese_chars": False}, added_tokens=[{"id": 1, "content": "<new>"}])
    assert "sets tokenize_chinese_chars" in warnings[0]
    assert "has added tokens" in warnings[1]
    with pytest.raises(UsageError, match="gives the id 0 to both 'a' and 'b'"):
        saved({"a": 0, "b": 0})


@pytest.mark.parametrize("beside_vocab_txt", [False, True])
def test_added_tokens_get_their_ids(tiny, beside_vocab_txt):
    folder, warnings = tiny.save(), []
    (folder / "vocab.txt").write_text("[UNK]\na\n")
    if not beside_vocab_txt:
        (folder / "vocab.txt").unlink()
    added = [{"id": 3, "content": "zika"}, {"id": 0, "content": "[UNK]"}, {"id": 2, "content": "covid"}]
    (folder / "tokenizer.json").write_text(
        json.dumps({"model": {"vocab": {"[UNK]": 0, "a": 1}}, "added_tokens": added})
    )
    assert vocabulary.load(load(folder).files, None, True, warnings.append).tokens == ["[UNK]", "a", "covid", "zika"]
    assert ["has added tokens" in warning for warning in warnings] == [True]


@pytest.fixture
def refused(tiny):
    """Expects a UsageError before the run folder exists, and so before any backend starts."""

    def run(model, phrase, dtype="float32", **request):
        given = {"out": str(tiny.folder / "out"), "backends": ["numpy"], "dtypes": [dtype]}
        with pytest.raises(UsageError) as caught:
            conduct(CheckpointRequest(model=str(model), **request), given, Config(), REGISTRY, Observer())
        assert phrase in str(caught.value)
        assert not (tiny.folder / "out").exists()

    return run


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        ({"model_type": "roberta"}, "is not BERT: its model_type is 'roberta'"),
        ({"hidden_act": "relu"}, "unsupported activation 'relu'"),
        ({"position_embedding_type": "relative_key"}, "unsupported position embedding 'relative_key'"),
        ({"is_decoder": True}, "is a decoder"),
        ({"num_attention_heads": 5}, "16 cannot be split into 5 heads"),
        ({"num_hidden_layers": 3}, "encoder.layer.2 are missing"),
        ({"num_hidden_layers": 1}, "num_hidden_layers = 1"),
        ({"hidden_size": 32}, "hidden_size = 32"),
        ({"layer_norm_eps": "small"}, "layer_norm_eps"),
    ],
)
def test_a_configuration_that_is_not_supported(tiny, refused, config, phrase):
    refused(tiny.save(**config), phrase)


def test_tensors_that_are_wrong(tiny, refused):
    def changed(array):
        return tiny.save({**tiny.weights, QUERY: np.ascontiguousarray(array)})

    refused(tiny.save(tiny.without(QUERY)), f"the tensor {QUERY} is missing")
    refused(tiny.save(tiny.without("classifier"), architectures=["BertForSequenceClassification"]), "classifier.weight")
    refused(changed(tiny.weights[QUERY][:, 1:]), f"{QUERY} has shape [16, 15]")
    refused(tiny.save({**tiny.weights, f"bert.{QUERY}": -tiny.weights[QUERY]}), "twice")
    refused(changed(tiny.weights[QUERY].astype(np.int8)), "quantised")
    refused(changed(tiny.weights[QUERY] * np.nan), "holds NaN")
    refused(changed(tiny.weights[QUERY] * 1e6), "float16 cannot hold", dtype="float16")
    refused(tiny.save({**tiny.weights, "encoder.layer.0.adapter.weight": np.ones(2)}), "is no part of BERT")


def test_files_that_are_cut_short_or_pickled(tiny, refused):
    folder = tiny.save()
    (weights := folder / "model.safetensors").write_bytes(weights.read_bytes()[:-5])
    refused(folder, "model.safetensors is truncated")
    weights.unlink()
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps({}))
    refused(folder, "safetensors.torch.save_file")
    refused(folder / "pytorch_model.bin", "is pickled")
    refused(folder / "absent", "No such file")


def test_inputs_that_the_model_cannot_take(tiny, refused):
    model, good = tiny.save(), tiny.rows(2, 8)

    def bad(phrase, **arrays):
        np.savez(tiny.folder / "bad.npz", **{**good, **arrays})
        refused(model, phrase, inputs=tiny.folder / "bad.npz")

    bad("input_ids[0, 0] is 9999", input_ids=np.full((2, 8), 9999))
    bad("input_ids[0, 0] is -1", input_ids=np.full((2, 8), -1))
    bad("int64 cannot hold", input_ids=np.full((2, 8), 1.5))
    bad("segment_ids[0, 0] is 2", segment_ids=np.full((2, 8), 2))
    bad("input_mask has shape [2, 7]", input_mask=np.ones((2, 7)))
    bad("no token, no standard answer", input_mask=np.zeros((2, 8)))
    bad("they differ", attention_mask=np.eye(2, 8))
    bad("is an object array", input_ids=np.array([[1], [1, 2]], object))
    bad("the length is 41, and must be from 1 to 40", **tiny.rows(2, 41))
    refused(model, "--max-length 41 is above the model's 40", max_length=41)
    refused(model, "not valid Unicode", typed=[Text("a\udc80")])


def test_an_npz_that_would_inflate_hugely_is_refused_unread(tiny, refused):
    with zipfile.ZipFile(tiny.folder / "bomb.npz", "w") as archive, archive.open("input_ids.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<i8", "fortran_order": False, "shape": (10**6, 10**5)})
    refused(tiny.save(), "input_ids is too large: 100,000,000,000 elements", inputs=tiny.folder / "bomb.npz")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_array_that_was_appended_twice_is_refused(tiny, refused):
    ids = tiny.rows(2)["input_ids"]
    with zipfile.ZipFile(tiny.folder / "rows.npz", "a") as archive, archive.open("input_ids.npy", "w") as file:
        np.save(file, ids[::-1])
    refused(tiny.save(), "has two arrays named input_ids", inputs=tiny.folder / "rows.npz")


def test_no_network(cli, tmp_path):
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }
        run = cli("bert", "acme/bert", env=variables)
    assert (run.status, "Traceback" in run.text) == (2, False)
    assert "acme/bert is no file or folder here" in run.text
    assert "network" in run.text


def test_a_pair_needs_its_text(cli):
    run = cli("bert", "model", "--text", "a", "--pair", "b", "--pair", "c")
    assert (run.status, "A --pair has no --text" in run.text) == (2, True)
