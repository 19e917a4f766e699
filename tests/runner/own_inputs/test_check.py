"""tensorparity check."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from tensorparity import UsageError, exit_status
from tensorparity._execution.planning.config import Config
from tensorparity._execution.run import Observer, conduct
from tensorparity._oracles import batching
from tensorparity._oracles.expectations import Rounding, expect
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins import registry
from tensorparity._workloads.own_arrays import OwnArraysRequest
from tensorparity_specs.internal.suite import instances

REGISTRY = registry.load()
TANH_GELU = "def gelu(x):\n    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))"


def drawn(spec, case=None):
    found = (i for i in instances(REGISTRY.specs[spec]) if i.case.kind == "value" and case in (None, i.case.name))
    return next(i for i in found if i.dtype in ("float32", "int32")).arguments(0)


@pytest.fixture
def check(tmp_path):
    """Saves arrays to a file, and passes the other arguments by --set."""

    def run(spec, arguments, backend="numpy", gradients=False, **given):
        arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        arrays |= {f"weights/{name}": array for name, array in arguments.get("weights", {}).items()}
        np.savez_compressed(tmp_path / "inputs.npz", **arrays)
        others = {name: value for name, value in arguments.items() if name not in (*arrays, "weights")}
        assignments = [
            f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in others.items()
        ]
        given |= {"backends": [backend], "specs": [spec], "out": str(tmp_path / "out")}
        request = OwnArraysRequest(tmp_path / "inputs.npz", assignments, gradients)
        return conduct(request, given, Config(), REGISTRY, Observer())

    return run


@pytest.mark.parametrize("spec", REGISTRY.specs)
def test_every_spec_takes_its_own_arguments_back(check, spec):
    (result,) = check(spec, drawn(spec)).results
    assert result.status == ("unsupported" if spec == "bert_tokenize" else "pass"), result.message


@pytest.mark.parametrize("spec", REGISTRY.specs.values(), ids=REGISTRY.specs)
def test_no_valid_case_is_outside_its_specs_domain(spec):
    for instance in (i for i in instances(spec) if i.case.kind == "value" and i.dtype in ("float32", "int32")):
        assert next(iter(spec.domain(**instance.arguments(0))), None) is None, instance.id


def test_a_mistake_is_named_and_explained_on_the_users_arrays(cli, port, tmp_path):
    np.savez(tmp_path / "my data.npz", x=np.linspace(-4, 4, 300, dtype=">f4").reshape(3, 100).T)
    run = cli("check", "gelu", "--inputs", "my data.npz", "-b", port(TANH_GELU), "-b", "numpy")
    assert run.status == 1
    assert {r["backend"]: r["cause"] for r in run.results} == {"my_port": "tanh-gelu", "numpy": None}
    assert run.report["pairs"][0]["worst_case"] == "gelu/own-my-data/float32"
    (tmp_path / "my data.npz").unlink()
    assert "x=float32[100,3]" in cli("explain", run.folder, "gelu/own-my-data/float32").text


def test_safetensors_in_bfloat16_converted_on_request(cli, tmp_path):
    safetensors.numpy.save_file({"x": np.linspace(-3, 3, 40).astype(ml_dtypes.bfloat16)}, tmp_path / "x.safetensors")
    flags = "check", "gelu", "--inputs", "x.safetensors", "-b", "numpy"
    assert [(r["dtype"], r["status"]) for r in cli(*flags).results] == [("bfloat16", "unsupported")]
    assert cli(*flags, "--dtype", "float32", "--dtype", "float64").statuses == {"pass": 2}


def test_gradients_that_nobody_checked_are_no_pass(check):
    assert exit_status(check("gelu", drawn("gelu"), gradients=True)) == 2


def test_inputs_on_which_anything_would_pass_are_inconclusive(check):
    x = 1000 + np.random.default_rng(0).normal(size=(4, 64))
    report = check("layer_norm", {"x": x, "weight": np.ones(64), "bias": np.zeros(64)}, dtypes=["float16"])
    assert [result.status for result in report.results] == ["inconclusive"]
    assert report.warnings == ["Not given, so taken as: eps=1e-12."]


def test_a_query_without_keys_is_left_out_and_the_rest_is_judged(check):
    arguments = drawn("attention", "right-padded")
    arguments["mask"] = arguments["mask"].copy()
    arguments["mask"][0, 1] = False
    assert check("attention", arguments).results[0].status == "pass"
    with pytest.raises(UsageError, match="its gradient has none"):
        check("attention", arguments, gradients=True)


def test_rows_that_overflow_may_be_any_whole_ones(check, port, tmp_path):
    source = """
from tensorparity_numpy.packing import pack_sequences as right
def pack_sequences(rows, **a):
    return {{name: array[{rows}] for name, array in right(rows=0, **a).items()}}
"""
    arguments = {"src_lengths": np.full(5, 3), "tgt_lengths": np.full(5, 2), "src_width": 4, "tgt_width": 4, "rows": 2}
    for rows, status in (([4, 1], "pass"), ([1, 1], "mismatch"), ([0, 1, 2], "mismatch")):
        backend = str(tmp_path / port(source.format(rows=rows)))
        assert check("pack_sequences", arguments, backend).results[0].status == status


@pytest.mark.parametrize(
    ("dtype", "padding", "through_a_double"),
    [
        ("int64", "9007199254740993", "mismatch"),
        ("int64", "9007199254740993.0", "mismatch"),
        ("float32", ".375", "pass"),
    ],
)
def test_a_padding_value_arrives_exactly(cli, port, tmp_path, dtype, padding, through_a_double):
    source = """
def apply_packing(values, segment_ids, segment_pos, indices_in_input, padding):
    packed = values[indices_in_input, segment_pos]
    packed[segment_ids == 0] = {}
    return packed
"""
    zeros = np.zeros((1, 2), np.int32)
    layout = {"segment_ids": np.int32([[1, 0]]), "segment_pos": zeros, "indices_in_input": zeros}
    np.savez(tmp_path / "a.npz", values=np.ones((1, 1), dtype), **layout)
    written = port(source.format(padding.removesuffix(".0")), "written.py")
    given, double = port(source.format("padding"), "given.py"), port(source.format("float(padding)"), "double.py")
    flags = "--inputs", "a.npz", "--set", f"padding={padding}", "-b", written, "-b", given, "-b", double
    statuses = {result["backend"]: result["status"] for result in cli("check", "apply_packing", *flags).results}
    assert statuses == {"written": "pass", "given": "pass", "double": through_a_double}


def test_an_array_named_like_a_part_of_another_is_not_dropped_in_silence(check):
    report = check("gelu", {"x": np.ones(3), "x.grad": np.ones(3)})
    assert report.warnings == ["gelu takes no x.grad, so the check leaves that out."]


@pytest.mark.parametrize(
    ("spec", "change", "phrase"),
    [
        ("gru", lambda a: {"w_ih": a["w_ih"].transpose(0, 2, 1)}, "w_ih has shape [1, 5, 21], expected [D, 3H, I]"),
        ("gru", lambda a: {"direction": "bidirectional"}, "with D = 2"),
        ("gru", lambda a: {"direction": "backward"}, "Unknown direction 'backward'"),
        ("gru", lambda a: {"lengths": np.array([1, 2, 99, 3])}, "lengths[2] is 99"),
        ("gru", lambda a: {"time_major": "maybe"}, "time_major must be true or false"),
        ("gru", lambda a: {"timemajor": True}, "Did you mean 'time_major'?"),
        ("gru", lambda a: {"h0": ..., "h_0": np.zeros(3)}, "Did you mean 'h0'?"),
        ("gru", lambda a: {"x": ...}, "gru needs x"),
        ("gelu", lambda a: {"x": np.array([1.0, np.nan])}, "holds NaN or infinity"),
        ("gelu", lambda a: {"x": np.array([1j])}, "has dtype complex128"),
        ("gelu", lambda a: {"x": np.zeros((0, 3))}, "empty input"),
        ("attention", lambda a: {"mask": np.full((3, 5, 7), -1e4)}, "Use true or 1 to attend"),
        ("bert", lambda a: {"weights.classifier.bias": np.zeros(3)}, "classifier.bias of weights twice"),
        ("apply_packing", lambda a: {"padding": 2**63}, "padding must be a number that fits in 64 bits"),
        ("equal", lambda a: {"y": a["y"][None]}, "they must have one shape"),
        ("sequence_mask", lambda a: {"maxlen": 10**12}, "above the limit"),
        ("pad_to_max", lambda a: {"max_length": ...}, "needs max_length"),
    ],
)
def test_bad_arguments_are_named_before_a_backend_starts(check, tmp_path, spec, change, phrase):
    arguments = drawn(spec)
    with pytest.raises(UsageError) as caught:
        check(spec, {name: value for name, value in (arguments | change(arguments)).items() if value is not ...})
    assert phrase in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_large_arrays_reach_the_backend_whole_and_every_row_is_judged(cli, port, tmp_path):
    np.savez(tmp_path / "x.npz", x=np.random.default_rng(0).normal(size=(2100, 1024)).astype(np.float32))
    source = """
        from scipy.special import erf
        def gelu(x):
            y = x / 2 * (1 + erf(x / np.float32(2**0.5)))
            y[{}:] = 0
            return y
    """
    ports = "-b", port(source.format(2099)), "-b", port(source.format(2100), "right.py")
    run = cli("check", "gelu", "--inputs", "x.npz", *ports, "-j", 1)
    assert [(r["case"], r["status"]) for r in run.results] == [("gelu/own-x/float32", s) for s in ("mismatch", "pass")]
    assert 2099 in run.results[0]["location"]["index"].values()


def test_a_resumed_check_keeps_only_the_results_of_the_same_arrays(cli, port, tmp_path):
    command = (
        "check",
        "equal",
        "--set",
        "x=1,2",
        "-b",
        port("def equal(x, y): open('calls', 'a').write('.'); return x == y"),
    )
    calls = []
    for y in ("y=1,3", "y=1,3", "y=1,4"):
        assert cli(*command, "--set", y, "--resume").statuses == {"pass": 1}
        calls.append((tmp_path / "calls").stat().st_size)
    assert calls == [1, 1, 2]


@pytest.mark.parametrize("spec", [s for s in REGISTRY.specs.values() if s.batch_axes], ids=lambda spec: spec.name)
def test_batches_add_up_to_the_whole_reference(spec, monkeypatch):
    monkeypatch.setattr(batching, "_BATCH", 1)
    monkeypatch.setattr(batching, "_FEWEST", 2)
    cases = [i for i in instances(spec) if (i.case.kind, i.dtype) == ("value", "float32")]
    small = [i for i in cases if 1 < len(list(batching.Batches(spec, i.arguments(0)))) < 6][:6]
    assert small
    for instance in small:
        whole = expect(spec, instance.arguments(0), Rounding("float32"), gradient=False).outputs
        for name, joined in SpecOracle(spec).expect(instance.arguments(0), "float32", gradient=False).outputs.items():
            assert whole[name].error_ratio(joined.value) < 1e-3, instance.id
            assert np.array_equal(whole[name].judged, joined.judged), instance.id
