"""On cuda, the noise of float32 attention follows tensor cores, which truncate. The port here imitates them."""

import json
from pathlib import Path

import numpy as np
import pytest

from tensorparity._causes.specs import cover
from tensorparity._judge.comparison import distance
from tensorparity._oracles import drawing
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins import registry
from tensorparity._workloads import quick
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs import Draw
from tensorparity_specs.internal.suite import instances

PORT = Path(__file__).parents[2] / "benchmarks" / "tensor_core_port.py"
SPECS = registry.load().specs
MULTIPLYING = ["attention", "causal_attention", "bert"]


@pytest.fixture
def many_keys(tmp_path):
    """Values with one sign make every truncation err the same way."""
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((1, 2, size, 64), np.float32) for size in (8, 2048, 2048))
    np.savez(tmp_path / "inputs.npz", q=q, k=k, v=v + 3)
    return "inputs.npz"


def test_the_imitation_passes_the_suite_with_room_to_spare(cli):
    run = cli("run", "-b", PORT, "-s", "attention", "--dtype", "float32", "--device", "cuda")
    assert run.status == 0, run.stdout
    assert 1 < max(result["error_ratio"] or 0 for result in run.results) < THRESHOLD / 3


def test_over_many_keys_it_passes_on_cuda_and_fails_on_a_cpu(cli, many_keys):
    run = cli("check", "attention", "--inputs", many_keys, "-b", PORT)
    assert [(r["device"], r["status"]) for r in run.results] == [("cpu", "mismatch"), ("cuda", "pass")]
    assert run.results[1]["error_ratio"] < THRESHOLD / 3


def test_a_single_tf32_product_still_fails_there(cli, port):
    source = PORT.read_text().replace("(a_small, b_big), (a_big, b_small), (a_big, b_big)", "(a_big, b_big),")
    run = cli("run", "-b", port(source), "-s", "attention", "-k", "tiles and value and float32", "--device", "cuda")
    assert set(run.statuses) == {"mismatch"}


@pytest.mark.parametrize("name", MULTIPLYING)
def test_that_noise_hides_no_known_mistake(name):
    spec, oracle = SPECS[name], SpecOracle(SPECS[name], device="cuda")
    chosen = json.loads(quick.STORED.read_text())[name]["float32"]
    seen_on_cpu, seen_on_cuda = set(), set()
    for case in (case for case in instances(spec) if case.id.partition("/")[2] in chosen):
        arguments = drawing.draw(case, 0)
        expectation = oracle.expect(arguments, "float32", case.differentiates)
        for mistake in cover.caught(case, set(cover.known_mistakes(spec)) - seen_on_cuda, seed=0):
            seen_on_cpu.add(mistake)
            try:
                if distance(expectation, oracle.values(arguments, expectation.cotangents, mistake)) > THRESHOLD:
                    seen_on_cuda.add(mistake)
            except (ValueError, IndexError):
                seen_on_cuda.add(mistake)
    assert seen_on_cpu
    assert [mistake.name for mistake in seen_on_cpu - seen_on_cuda] == []


def test_nor_does_it_hide_a_tanh_gelu_at_a_real_models_width():
    spec = SPECS["bert"]
    arguments = spec.inputs(
        Draw(np.random.default_rng(0), "float32"), batch=1, layers=1, depth=64, heads=12, inner=3072
    )
    mistake = next(mistake for mistake in spec.mistakes if mistake.name == "tanh-gelu")
    wrong = SpecOracle(spec).values(arguments, {}, mistake)
    cpu, cuda = (
        distance(SpecOracle(spec, device=d).expect(arguments, "float32", False), wrong) for d in ("cpu", "cuda")
    )
    assert cuda > max(cpu / 2, 4 * THRESHOLD)
