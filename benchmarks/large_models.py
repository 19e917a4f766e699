"""Time and memory of `compare` on large outputs, on many ops and on many weights.

python benchmarks/large_models.py [output] [logits] [statements] [1B] [3B]
"""

import argparse
import json
import runpy
import shutil
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from measuring import COMMAND, measure

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "zoo" / "keeper.py"))
CAP = ["prlimit", f"--as={6 * 10**9}"]  # for each process

HEAD = """
import numpy as np

rng = np.random.default_rng(0)
table, head = (rng.standard_normal(shape, np.float32) for shape in ((1000, 16), (16, {vocabulary})))

def inputs():
    return {{"ids": np.random.default_rng(1).integers(1000, size=(1, {tokens}))}}

def model():
    return lambda ids: {{"logits": np.tanh(table[ids]) @ head}}

def port():
    return lambda ids: {{"logits": (np.tanh(table[ids]) / 3) @ (3 * head)}}

def wrong():
    return lambda ids: {{"logits": np.tanh(1.01 * table[ids]) @ head}}
"""
CHAIN = """
import numpy as np

def inputs():
    return {{"x0": np.random.default_rng(1).standard_normal((4, 32), np.float32)}}

def model():
    return chain

def chain(x0):
{body}
"""
# The sizes are those of Llama 3.2. The weights are drawn as they are saved, so that no whole model is in memory.
SIZES = {"1B": (2048, 8192, 16, 32), "3B": (3072, 8192, 28, 24)}
DECODER = """
import torch, transformers
from safetensors.torch import save_file
width, inner, layers, heads = {sizes}
config = transformers.LlamaConfig(
    vocab_size=128_256, hidden_size=width, intermediate_size=inner, num_hidden_layers=layers, num_attention_heads=heads,
    num_key_value_heads=8, tie_word_embeddings=True, max_position_embeddings=8192, rms_norm_eps=1e-5,
    architectures=["LlamaForCausalLM"], dtype="bfloat16",
)
with torch.device("meta"):
    shapes = {{name: own.shape for name, own in transformers.LlamaForCausalLM(config).named_parameters()}}
torch.manual_seed(0)
config.save_pretrained("source")
drawn = {{name: torch.randn(shape).mul_(0.02).add_(len(shape) == 1).bfloat16() for name, shape in shapes.items()}}
save_file(drawn, "source/model.safetensors")
"""


def compare(folder: Path, *words: str, cap: bool = False) -> tuple[str, float]:
    """What it found and took, and the memory of the host's own process in MB."""
    found = measure([*(CAP if cap else ()), COMMAND, "compare", *words], folder, statuses=(0, 1))
    results = json.loads((folder / "tensorparity-report" / "report.json").read_text())["results"]
    wrong = [own for own in results if own["status"] != "pass"]
    named = {(own["status"], own.get("cause"), (own.get("culprit") or {}).get("target")) for own in wrong}
    took = f"{found.seconds:.0f} s, {found.megabytes / 1e3:.1f} GB in all"
    return f"{len(wrong)} of {len(results)} fail {named or ''}, {took}", found.own_megabytes


def output(folder: Path) -> None:
    """The host's memory is counted from what it takes for a tiny output."""
    for target in ("port", "wrong"):
        took = []
        for vocabulary in (10, 152_000):
            (folder / "head.py").write_text(HEAD.format(vocabulary=vocabulary, tokens=80))
            line, megabytes = compare(folder, "head.py", f"head.py:{target}")
            took.append(megabytes)
        print(f"49 MB, {target}: {line}; the host takes {(took[1] - took[0]) / 48.64:.1f} times the output")


def logits(folder: Path) -> None:
    (folder / "head.py").write_text(HEAD.format(vocabulary=152_000, tokens=600))
    line, megabytes = compare(folder, "head.py", "head.py:port", cap=True)
    print(f"600 by 152,000: {line}; the host takes {megabytes / 364.8:.1f} times the output")


def statements(folder: Path) -> None:
    """Each has a variable of its own. The port's line 13,011 is wrong."""
    for name in ("source", "port"):
        steps = [0.002 if (name, number) == ("port", 13_000) else 0.001 for number in range(20_000)]
        lines = [f"    x{n + 1} = x{n} + {step} * np.sin(x{n} + {n})" for n, step in enumerate(steps)]
        (folder / f"{name}.py").write_text(CHAIN.format(body="\n".join([*lines, "    return x20000"])))
    print(f"20,000 statements: {compare(folder, 'source.py', 'port.py', cap=True)[0]}")


def write_decoder(folder: Path, size: str, how: str) -> None:
    ZOO["run"]("torch", "-c", DECODER.format(sizes=SIZES[size]), cwd=folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), folder / "source")
    tokenizer = json.loads((folder / "source" / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"unused{number}": number for number in range(len(vocabulary), 128_256)}
    (folder / "source" / "tokenizer.json").write_text(json.dumps(tokenizer))
    ZOO["run"]("llamacpp", ZOO["FOLDER"] / "to_gguf.py", "source", f"model={how}", cwd=folder)


def decoder(folder: Path, size: str, how: str) -> None:
    write_decoder(folder, size, how)
    files = sum((folder / name).stat().st_size for name in ("source/model.safetensors", "model.gguf"))
    line, _ = compare(folder, "source", "model.gguf", "--min-snr", "0")
    print(f"{size}, {how}: {line}; the two files take {files / 1e9:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["output", "logits", "statements", *SIZES])
    parser.add_argument("--gguf", default="Q4_0,base", help="the file's format and its bug, as to_gguf.py takes them")
    args = parser.parse_args()
    for part in args.parts:
        with tempfile.TemporaryDirectory() as scratch:
            if part in SIZES:
                decoder(Path(scratch), part, args.gguf)
            else:
                {"output": output, "logits": logits, "statements": statements}[part](Path(scratch))


if __name__ == "__main__":
    main()
