"""Real models in fewer bits: whether honest ones pass and bugs are placed, and what following them costs.

python benchmarks/rounded_models.py honest [MODEL]... [--seeds N]
python benchmarks/rounded_models.py planted
python benchmarks/rounded_models.py cost [MODEL]...
"""

import argparse
import contextlib
import runpy
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import tensorparity
from tensorparity._locate import wrong_step
from tensorparity._workloads.models import choosing, sequences, steps

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "zoo" / "keeper.py"))
# Each one's name, its class in transformers, and the ways in which its ONNX export is rounded.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", ["dynamic", "products", "blocks"]),
    "resnet": ("microsoft/resnet-50", "AutoModelForImageClassification", ["qdq", "float16"]),
    "gpt2": ("openai-community/gpt2", "AutoModelForCausalLM", ["dynamic"]),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M", "AutoModelForCausalLM", ["blocks"]),
}
PORT = """
import numpy as np, torch, transformers

def inputs(): return dict(np.load(__file__.replace("port.py", "inputs.npz")))
def model(): return transformers.{kind}.from_pretrained({name!r}, dtype=torch.float32, attn_implementation="eager")
def bfloat16(): return model().bfloat16()
def float16(): return model().half()
"""
LAYER = "encoder.layer.2"
BUGS = f"""
def planted(path, change):
    net = model()
    change(net.get_submodule("{LAYER}." + path))
    return net

def gain():
    return planted("output.dense", lambda part: part.register_forward_hook(lambda _, x, y: y * 1.04)).bfloat16()

def gain_in_half_only():
    louder = lambda _, x, y: y if y.dtype == torch.float32 else y * 1.04
    return planted("output.dense", lambda part: part.register_forward_hook(louder)).bfloat16()

def epsilon(): return planted("output.LayerNorm", lambda part: setattr(part, "eps", 1e-3))
def scale(): return planted("attention.self", lambda part: setattr(part, "scaling", 64**-0.5))
def bias(): return planted("output.dense", lambda part: setattr(part, "bias", None))
"""
NO_FLOOR = -100  # what honest rounding costs is not the question here


@contextlib.contextmanager
def no_variations() -> Iterator[None]:
    """Only the first inputs are followed."""
    with (
        mock.patch.object(choosing, "choose", lambda *given: dict.fromkeys(given[-1], choosing.Chosen())),
        mock.patch.object(sequences, "choose", return_value=sequences.Sequences()),
    ):
        yield


def inputs(model: str, seed: int, tokens: int = 16) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    if model == "resnet":
        tiles = rng.uniform(-1.5, 1.5, (1, 3, 7, 7)).repeat(32, 2).repeat(32, 3)
        return {"pixel_values": (tiles + rng.normal(0, 0.1, tiles.shape)).astype(np.float32)}
    ids = rng.integers(1000, 20000, (1, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def port(model: str, folder: Path, more: str = "") -> Path:
    name, kind, _ = MODELS[model]
    np.savez(folder / "inputs.npz", **inputs(model, 0))
    (folder / "port.py").write_text(PORT.format(name=name, kind=kind) + more)
    return folder / "port.py"


def exported(function: str, forms: list[str], folder: Path) -> list[Path]:
    ZOO["run"]("torch", ZOO["FOLDER"] / "export.py", f"port.py:{function}", "plain.onnx", cwd=folder)
    files = [folder / f"{function}-{form}.onnx" for form in forms]
    for form, file in zip(forms, files, strict=True):
        ZOO["run"]("torch", ZOO["FOLDER"] / "quantise.py", form, "plain.onnx", file, "inputs.npz", cwd=folder)
    return files


def honest(model: str, folder: Path, seeds: int) -> None:
    """Only the first seed gets variations. The half ports declare one shape, since some CPUs are very slow in them."""
    name, _, forms = MODELS[model]
    file = port(model, folder, f"INPUT_SHAPES = { {key: list(own.shape) for key, own in inputs(model, 0).items()} }")
    halves = [] if model == "resnet" else [f"{file}:bfloat16", f"{file}:float16"]
    targets, totals = [*halves, *exported("model", forms, folder)], Counter()
    for seed in range(seeds):
        began, given = time.perf_counter(), inputs(model, seed)
        with no_variations() if seed else contextlib.nullcontext():
            report = tensorparity.compare(name, *targets, inputs=given, min_snr=NO_FLOOR)
        for result in report.results:
            totals[result.backend, result.status] += 1
            if result.status != "pass":
                print(f"{model}, seed {seed}, {result.backend}, {result.case}: {result.status}: {result.message}")
        print(f"{model}, seed {seed}: {time.perf_counter() - began:.0f} s, so far {dict(totals)}", flush=True)


def planted(folder: Path) -> None:
    file = port("minilm", folder, BUGS)
    graphs = [exported(bug, ["dynamic"], folder)[0] for bug in ("epsilon", "scale", "bias")]
    targets = f"{file}:gain", f"{file}:gain_in_half_only", *graphs
    report = tensorparity.compare(MODELS["minilm"][0], *targets, inputs=inputs("minilm", 0), min_snr=NO_FLOOR)
    for result in (result for result in report.results if "/inputs/" in result.case):
        print(f"{result.backend}: {result.status} at {result.culprit and result.culprit.text}, {result.cause}")


def busy(process: psutil.Process, model) -> float:
    """The seconds for which a call of the model occupies this process."""
    before = process.cpu_times().user
    model.outputs_for(model.inputs)
    return process.cpu_times().user - before


def cost(model: str, folder: Path, tokens: int) -> None:
    def timed_walk(both, *others):
        began = time.perf_counter()
        for side in (both.source, both.target):
            side.outputs_for(side.inputs)
        forward, began = time.perf_counter() - began, time.perf_counter()
        followed = follow(both, *others)
        print(f"{model}: following takes {(time.perf_counter() - began) / forward:.1f} times {forward:.2f} s")
        return followed

    def watched_check(both, *others):
        weights = sum(4 * weight.size for weight in both.source.side.weights)
        source = max(psutil.Process().children(True), key=lambda process: busy(process, both.source))
        Path(f"/proc/{source.pid}/clear_refs").write_text("5")  # resets its peak
        before, began = source.memory_info().rss, time.perf_counter()
        followed = check(both, *others)
        peak = 1024 * int(Path(f"/proc/{source.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        print(f"{model}: with the weights and the twin it takes {time.perf_counter() - began:.1f} s")
        print(
            f"{model}: the source grows by {(peak - before) / weights:.2f} times its {weights / 1e6:.0f} MB of weights"
        )
        return followed

    follow, check = wrong_step.follow, steps.check
    target = f"{port(model, folder)}:bfloat16"
    timing, watching = (
        mock.patch.object(wrong_step, "follow", timed_walk),
        mock.patch.object(steps, "check", watched_check),
    )
    with timing, watching, no_variations():
        tensorparity.compare(MODELS[model][0], target, inputs=inputs(model, 0, tokens))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["honest", "planted", "cost"])
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128)
    args = parser.parse_args()
    for model in ["minilm"] if args.measure == "planted" else args.models:
        with tempfile.TemporaryDirectory() as scratch:
            if args.measure == "planted":
                planted(Path(scratch))
            elif args.measure == "honest":
                honest(model, Path(scratch), args.seeds)
            else:
                cost(model, Path(scratch), args.tokens)


if __name__ == "__main__":
    main()
