"""Time and memory of `tensorparity compare`, against its targets.

python benchmarks/models.py [resnet] [scaling]
"""

import contextlib
import json
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from measuring import COMMAND

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "zoo" / "keeper.py"))
RESNET = "microsoft/resnet-50"

TORCH = f"""
import numpy as np, torch, transformers
x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
with torch.no_grad():
    right = transformers.AutoModelForImageClassification.from_pretrained({RESNET!r})(torch.from_numpy(x)).logits.numpy()
"""
ONNX = """
import numpy as np, onnxruntime
x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
(answer,) = onnxruntime.InferenceSession("model.onnx").run(None, {"pixel_values": x})
"""
DEEP = """
import numpy as np, torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(256), nn.Linear(256, 256)

    def forward(self, x):
        return x + torch.tanh(self.linear(self.norm(x)))

def model():
    torch.manual_seed(0)
    return nn.Sequential(*(Block() for _ in range({depth}))).eval()

def wrong():
    port = model()
    port[-2].norm.eps = 1.0
    return port

def inputs():
    rng = np.random.default_rng(0)
    return [{{"input": rng.standard_normal((8, 64, 256), np.float32)}} for _ in range({sets})]
"""


def watch(command: list, folder: str, status: int = 0, **options: object) -> tuple[float, dict[str, float]]:
    """Its seconds, and the peak megabytes of the largest process in each backend's environment."""
    homes = {name: str(Path(ZOO["python_of"](name)).parent) for name in ("torch", "onnxruntime")}
    peaks, began = dict.fromkeys(homes, 0.0), time.perf_counter()
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, IndexError):
            for member in [process, *process.children(True)]:
                for name in (name for name, home in homes.items() if member.cmdline()[0].startswith(home)):
                    lines = Path(f"/proc/{member.pid}/status").read_text().split("VmHWM:")
                    peaks[name] = max(peaks[name], int(lines[1].split()[0]) / 1000)
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    if process.returncode != status:
        sys.exit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - began, peaks


def resnet(folder: str) -> None:
    _, right, wrong = ZOO["words"]("hf_resnet50", ["model", "norm_epsilon"], folder)
    torch, onnx = (ZOO["python_of"](name) for name in ("torch", "onnxruntime"))
    both = f"import site; site.addsitedir({str(next(Path(onnx).parents[1].glob('lib/*/site-packages')))!r})"
    plain = [torch, "-c", f"{both}{TORCH}{ONNX}assert np.allclose(right, answer, atol=1e-4)"]
    runs = [(watch(plain, folder), watch([COMMAND, "compare", RESNET, right], folder)) for _ in range(3)]
    (script, _), (passing, passing_peaks) = (min(side, key=lambda run: run[0]) for side in zip(*runs, strict=True))
    print(f"Passing: {passing:.1f} s, over the plain script's {script:.1f} s: {passing / script:.2f} times")
    failing, failing_peaks = watch([COMMAND, "compare", RESNET, wrong], folder, status=1)
    results = json.loads(Path(folder, "tensorparity-report", "report.json").read_text())["results"]
    print(f"With a planted bug: {failing:.1f} s, and its cause is {results[0]['cause']}")
    for name, python, code in (("torch", torch, TORCH), ("onnxruntime", onnx, ONNX)):
        alone = watch([python, "-c", f"{code}import time; time.sleep(1)"], folder)[1][name]
        passed, failed = passing_peaks[name] / alone, failing_peaks[name] / alone
        print(f"Peak memory of {name}, over its {alone:.0f} MB alone: {passed:.2f} passing, {failed:.2f} failing")


def scaling(folder: str) -> None:
    def seconds(depth: int, sets: int) -> float:
        Path(folder, "deep.py").write_text(DEEP.format(depth=depth, sets=sets))
        return watch([COMMAND, "compare", "deep.py", "deep.py:wrong"], folder, status=1)[0]

    base = seconds(30, 3)
    print(f"30 blocks, 3 sets of inputs, one bug: {base:.1f} s")
    print(f"Ten times the depth: {seconds(300, 3) / base:.1f} times; the inputs: {seconds(30, 30) / base:.1f} times")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["resnet", "scaling"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"resnet": resnet, "scaling": scaling}[chosen](scratch)
