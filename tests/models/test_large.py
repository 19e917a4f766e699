"""Outputs that are judged a block at a time, functions of many statements, and the limits on size."""

import json
import math
import struct
import tracemalloc

import numpy as np
import pytest

import tensorparity
from tensorparity._oracles.models import noise
from tensorparity._subjects.environments import machine
from tensorparity._subjects.process.remote.models import answers
from tensorparity_core import blocks
from tensorparity_core.errors import UsageError

SHAPES = [(1000,), (3, 700), (700, 3), (2, 5, 9, 11), (1, 1, 1000)]
RNG = np.random.default_rng(0)
TABLE, HEAD = RNG.standard_normal((50, 8), np.float32), RNG.standard_normal((8, 30_000), np.float32)
IDS = {"ids": RNG.integers(50, size=(1, 40))}


def logits(ids):
    return {"logits": TABLE[ids] @ HEAD}


def right(ids):
    return {"logits": (TABLE[ids] / 3) @ (3 * HEAD)}


def wrong_in_one_place(ids):
    found = logits(ids)
    found["logits"][0, -1, -2] += 0.01
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_give_the_noise_and_the_ratio_of_the_whole(shape, monkeypatch):
    rng = np.random.default_rng(0)
    value = (rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 3, shape)).astype(np.float32)
    runs = [{"y": value * (1 + 1e-6 * rng.standard_normal(shape, np.float32))} for _ in range(3)]
    answers = value * np.float32(1.0001), np.where(np.arange(value.size).reshape(shape) == 777, value + 1, value)

    def measured():
        found = noise.measure(lambda jitter: runs[jitter.seed], {"y": value}, {"y": value}, "float32").outputs["y"]
        return found.noise, [found.error_ratio(answer) for answer in answers], found.deviation(answers[0])

    whole = measured()
    monkeypatch.setattr(blocks, "ELEMENTS", 64)
    monkeypatch.setattr(blocks, "LARGE", 64)
    in_blocks = measured()
    assert (whole[0].dtype, in_blocks[0].dtype) == (np.float64, np.float32)
    for own, other in zip(in_blocks, whole, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-5)


@pytest.mark.usefixtures("first_inputs_only")
def test_one_wrong_element_of_a_large_output_fails_at_its_index():
    report = tensorparity.compare(logits, right, wrong_in_one_place, inputs=IDS, search_time=0)
    results = {result.backend: result for result in report.results}
    assert (results["right"].status, results["right"].coverage.elements) == ("pass", 1_200_000)
    assert results["wrong_in_one_place"].status == "mismatch"
    assert list(results["wrong_in_one_place"].location.index.values()) == [0, 39, 29_998]


def test_the_noise_and_the_ratio_take_no_copy_of_a_large_output():
    value = RNG.standard_normal((40, 100_000), np.float32)
    moved = {"y": value * np.float32(1 + 1e-6)}
    tracemalloc.start()
    expected = noise.measure(lambda jitter: moved, {"y": value}, {"y": value}, "float32").outputs["y"]
    assert 0.5 < expected.error_ratio(moved["y"]) < 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * value.nbytes  # the noise itself takes one


@pytest.mark.usefixtures("first_inputs_only")
def test_a_statement_among_hundreds_with_their_own_variables_is_placed(tmp_path):
    for name, wrong in (("source", None), ("port", 200)):
        lines = [
            f"        x{n + 1} = x{n} + {0.02 if n == wrong else 0.01} * np.sin(gain * x{n} + {n})" for n in range(300)
        ]
        head = ["import numpy as np", "def model():", "    gain = np.linspace(1, 2, 32, dtype='f4')", "    def f(x0):"]
        (tmp_path / f"{name}.py").write_text("\n".join([*head, *lines, "        return x300", "    return f"]))
    inputs = {"x0": RNG.standard_normal((4, 32), np.float32)}
    (result,) = tensorparity.compare(tmp_path / "source.py", tmp_path / "port.py", inputs=inputs, search_time=0).results
    assert (result.culprit.op, result.culprit.target) == ("x201", "port.py, line 205")


@pytest.mark.usefixtures("first_inputs_only")
def test_a_tensor_that_agrees_by_chance_clears_no_earlier_op(tmp_path):
    """The port takes a step twice, so it is where the source will be when that step next comes round."""
    for name, wrong in (("source", None), ("port", 20)):
        lines = [
            f"    x{n + 1} = x{n} + {0.002 if n == wrong else 0.001} * np.sin(x{n} + {n % 97})" for n in range(150)
        ]
        head = ["import numpy as np", "def model(): return f", "def f(x0):"]
        (tmp_path / f"{name}.py").write_text("\n".join([*head, *lines, "    return x150"]))
    inputs = {"x0": np.random.default_rng(0).standard_normal((4, 32), np.float32)}
    (result,) = tensorparity.compare(tmp_path / "source.py", tmp_path / "port.py", inputs=inputs, search_time=0).results
    assert result.culprit.op == "x21"


def test_outputs_past_the_limit_or_past_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 4 * 10**7)
    with pytest.raises(
        UsageError, match=r"needs about 0\.048 GB of memory, and this machine has 0\.04 GB\. Give fewer"
    ):
        tensorparity.compare(logits, right, inputs=IDS)
    monkeypatch.setattr(answers, "_MOST_BYTES", 10**6)
    with pytest.raises(UsageError, match=r"ids \[1, 40\]: its outputs take .* the limit is 0\.001 GB\. Give fewer"):
        tensorparity.compare(logits, right, inputs=IDS)


def test_a_model_past_the_machines_memory_is_refused_before_it_is_loaded(cli, tmp_path):
    shape = [machine.memory() // 2000, 1024]
    header = json.dumps({"w": {"dtype": "BF16", "shape": shape, "data_offsets": [0, 2 * math.prod(shape)]}}).encode()
    (tmp_path / "huge").mkdir()
    (tmp_path / "huge" / "config.json").write_text('{"model_type": "llama"}')
    with (tmp_path / "huge" / "model.safetensors").open("wb") as sparse:
        sparse.write(struct.pack("<Q", len(header)) + header)
        sparse.truncate(8 + len(header) + 2 * math.prod(shape))
    run = cli("compare", "huge", "--dtype", "bfloat16")
    assert (run.status, "Loading" in run.text) == (2, False)
    assert f"{2 * math.prod(shape) / 1e9:.3g} GB for huge" in " ".join(run.text.split())
