"""A sample of the suite under each framework's real compiler, and ports that call one themselves."""

import pytest

pytestmark = pytest.mark.frameworks

SAMPLE = "layer_norm/matrix/float32 or layer_norm/grad-matrix/float32 or conv2d/same-strided/float32"
BOTH = ["--mode", "eager", "--mode", "compile"]


@pytest.mark.parametrize(
    ("backend", "default"),
    [
        *((backend, "eager") for backend in ("torch", "tensorflow", "paddle", "mindspore")),
        *((backend, "compile") for backend in ("jax", "onnxruntime")),
    ],
)
def test_a_sample_passes_in_both_modes(cli, backend, default):
    run = cli("run", "-b", backend, "--device", "cpu", "-k", SAMPLE, *BOTH, "-j", 1)
    judged = [result for result in run.results if (backend, result["kind"]) != ("onnxruntime", "gradient")]
    assert {(result["mode"], result["status"]) for result in judged} == {("eager", "pass"), ("compile", "pass")}
    assert [(info["mode"], info["other_mode"]) for info in run.report["backends"]] == [
        (mode, mode != default) for mode in ("eager", "compile")
    ]


@pytest.mark.parametrize("backend", ["tensorflow"])
def test_gradients_compile_through_a_loop_and_a_size_that_depends_on_the_data(cli, backend):
    cases = "gru/grad-forward-ragged/float32 or unpack_rnn_sequence/grad-ragged/float32"
    run = cli("run", "-b", backend, "--device", "cpu", "-k", cases, "--mode", "compile", "-j", 1)
    assert [result["status"] for result in run.results] == ["pass", "pass"]


@pytest.mark.parametrize(("backend", "switch"), [("mindspore", {"MS_JIT": "0"})])
def test_a_compiler_that_is_switched_off_gives_no_pass(cli, backend, switch):
    run = cli(
        "run", "-b", backend, "--device", "cpu", "-k", "layer_norm/matrix/float32", "--mode", "compile", env=switch
    )
    assert [(result["status"], result["route"]) for result in run.results] == [("inconclusive", "eager")]


@pytest.mark.parametrize("backend", ["jax", "onnxruntime"])
def test_a_backend_that_compiles_by_default_says_so(full_run, backend):
    passes = [result for result in full_run(backend).results if result["status"] == "pass"]
    assert {result["mode"] for result in passes if result["spec"] != "bert_tokenize"} == {"compile"}


@pytest.fixture
def on(cli, port):
    """Runs a port in a built-in backend's interpreter."""

    def run(backend, source, *flags):
        python = cli("env", "build", backend).stdout.split(": ")[-1].strip()
        return cli("run", "-b", port(source), "--python", f"my_port={python}", "-j", 1, *flags)

    return run


# These backends of torch.compile capture graphs as Inductor's does, and need no C++ compiler.
ITSELF = """
import time, torch

@torch.compile(backend="aot_eager", dynamic=False)
def kernel(x, weight, eps):
    scale = torch.rsqrt(x.double().square().mean(-1, keepdim=True) + eps)
    {between}
    return (x * scale * weight).to(x.dtype)

def rms_norm(x, weight, eps):
    return kernel(torch.from_numpy(x), torch.from_numpy(weight), eps).numpy()
"""
VALUES = ["-s", "rms_norm", "--dtype", "float32", "-k", "value"]


def test_past_the_recompile_limit_a_port_gets_no_pass(on):
    run = on("torch", ITSELF.format(between=""), *VALUES)
    assert (run.statuses["pass"] >= 8, run.statuses["inconclusive"] >= 5) == (True, True)
    assert {(r["mode"], r["route"]) for r in run.results if r["status"] == "pass"} == {("compile", "compiled")}
    assert all("at the recompile limit" in r["message"] for r in run.results if r["status"] == "inconclusive")
    assert "did not run compiled" in run.stdout


def test_nor_does_it_at_a_graph_break(on):
    run = on("torch", ITSELF.format(between="print()"), "-k", "rms_norm/matrix/float32 or rms_norm/large/float32")
    assert [result["status"] for result in run.results] == ["inconclusive"] * 2
    assert all("at a graph break" in result["message"] for result in run.results)


def test_a_port_that_compiles_in_its_first_call_is_watched_and_given_time(on):
    source = """
        import time, torch, torch._dynamo

        def slowly(graph, inputs):
            time.sleep(6)
            return graph.forward

        def gelu(x):
            return torch.compile(torch.nn.functional.gelu, backend=slowly)(torch.from_numpy(x)).numpy()
    """
    (result,) = on("torch", source, "-k", "gelu/matrix/float32", "--timeout", 5).results
    assert (result["status"], result["mode"]) == ("pass", "compile")


PORTS = {
    "torch": """
        import torch
        to_native = lambda array, dtype, device: torch.from_numpy(array)
        def gelu(x): return torch.nn.functional.gelu(x)
        def compile_function(function): return {}
    """,
    "tensorflow": """
        import tensorflow as tf
        to_native = lambda array, dtype, device: tf.constant(array)
        def gelu(x): return tf.nn.gelu(x)
        def compile_function(function): return {}
    """,
    "jax": """
        import jax
        to_native = lambda array, dtype, device: jax.numpy.asarray(array)
        def gelu(x): return jax.nn.gelu(x, approximate=False)
        def compile_function(function): return {}
    """,
}


@pytest.mark.parametrize(
    ("backend", "compiled", "status"),
    [
        ("torch", "torch.compile(function, backend='aot_eager')", "pass"),
        ("torch", "function", "inconclusive"),
        ("tensorflow", "tf.function(function, jit_compile=True)", "pass"),
        ("tensorflow", "tf.function(function)", "inconclusive"),
        ("jax", "jax.jit(function)", "pass"),
        ("jax", "function", "inconclusive"),
    ],
)
def test_one_function_opts_a_port_in_and_must_really_compile(on, backend, compiled, status):
    run = on(backend, PORTS[backend].format(compiled), "-k", "gelu/matrix/float32", "--mode", "compile")
    assert [result["status"] for result in run.results] == [status], run.stdout
