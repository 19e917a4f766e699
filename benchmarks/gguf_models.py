"""SmolLM2-135M-Instruct against its GGUF files: the verdict, the cause, the time and the memory of the whole command.

python benchmarks/gguf_models.py [FORMAT[,BUG]]...
python benchmarks/gguf_models.py --memory
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from measuring import COMMAND, measure

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "zoo" / "keeper.py"))
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"
BUGS = "epsilon", "base", "gain", "unpermuted-q", "unpermuted-k", "adapter", "bos", "eos", "template", "pre-tokenizer"
# A thin model with a large vocabulary. Its window decides how long the long sequence is.
THIN = """
import transformers
config = transformers.MistralConfig(
    vocab_size=152_000, hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2,
    num_key_value_heads=2, sliding_window={window}, tie_word_embeddings=True, max_position_embeddings=2 * {window},
)
transformers.MistralForCausalLM(config).save_pretrained("thin")
"""


def compare(source: str, target: str, folder: Path) -> tuple[list[dict], float, float]:
    """The results, the seconds, and the peak memory of all processes together in GB."""
    found = measure([COMMAND, "compare", source, target, "--min-snr", "5"], folder, statuses=(0, 1))
    results = json.loads((folder / "tensorparity-report" / "report.json").read_text())["results"]
    return results, found.seconds, found.megabytes / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", default=["Q4_0", *(f"Q4_0,{bug}" for bug in BUGS)])
    parser.add_argument("--memory", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for window in (1024, 4096) if args.memory else ():
            ZOO["run"]("torch", "-c", THIN.format(window=window), cwd=scratch)
            _, seconds, peak = compare("thin", "thin", Path(scratch))
            print(f"past a window of {window}: {seconds:.0f} s, {peak:.1f} GB", flush=True)
        for how in () if args.memory else args.files:
            (source,) = {Path(hf_hub_download(MODEL, file)).parent for file in FILES}
            ZOO["run"]("llamacpp", ZOO["FOLDER"] / "to_gguf.py", source, f"model={how}", cwd=scratch)
            results, seconds, peak = compare(MODEL, "model.gguf", Path(scratch))
            failures = [result for result in results if result["status"] != "pass"]
            found = {
                (result["status"], result.get("cause"), (result.get("culprit") or {}).get("layer"))
                for result in failures
            }
            print(f"{how}: {seconds:.0f} s, {peak:.1f} GB, {len(failures)} of {len(results)} fail: {found}", flush=True)


if __name__ == "__main__":
    main()
