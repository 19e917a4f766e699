"""What assert_same costs, whether it passes torch's fused ops, and what it catches beside assert_close and gradcheck.

python benchmarks/kernels.py planted
python benchmarks/kernels.py honest [--seeds N]

It needs a Python that has torch beside tensorparity.
"""

import argparse
import runpy
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import torch

from tensorparity import assert_same

KERNELS = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "models" / "kernels" / "torch_kernels.py"))
REFERENCE, FUSED, INPUTS = KERNELS["rms_norm"], KERNELS["fused_norm"], KERNELS["norm_inputs"]


def complaint(check: Callable[..., object], *arguments: object) -> str:
    try:
        check(*arguments)
    except (AssertionError, RuntimeError) as error:
        return " ".join(str(error).split())
    return ""


def with_assert_close(fused: Callable[..., torch.Tensor]) -> None:
    """The usual test: the outputs, and the gradients of their sum."""
    answers = []
    for function in (REFERENCE, fused):
        inputs = INPUTS()
        output = function(**inputs)
        output.sum().backward()
        answers.append([output, *(tensor.grad for tensor in inputs.values())])
    torch.testing.assert_close(*answers)


def with_gradcheck(fused: Callable[..., torch.Tensor]) -> None:
    torch.autograd.gradcheck(fused, tuple(INPUTS(torch.float64).values()))


def planted() -> None:
    assert_same(REFERENCE, FUSED(), INPUTS())  # which imports what it needs
    for bug, cause in {"": None, **KERNELS["BUGS"]}.items():
        began = time.perf_counter()
        said = complaint(assert_same, REFERENCE, FUSED(bug), INPUTS())
        seconds = time.perf_counter() - began
        others = {check.__name__: bool(complaint(check, FUSED(bug))) for check in (with_assert_close, with_gradcheck)}
        print(f"{bug or 'no bug':16} {seconds:.2f} s, caught: {bool(said)}, named: {f'{cause}:' in said}, {others}")


def honest(seeds: int) -> None:
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        pairs = [(seed, *item) for seed in range(seeds) for item in KERNELS["fused_ops"](seed, dtype).items()]
        alarms = [
            f"{name}, seed {seed}: {said}" for seed, name, pair in pairs if (said := complaint(assert_same, *pair))
        ]
        print(f"{dtype}: {len(alarms)} alarms in {len(pairs)} checks", *alarms, sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["planted", "honest"])
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    planted() if args.measure == "planted" else honest(args.seeds)


if __name__ == "__main__":
    main()
