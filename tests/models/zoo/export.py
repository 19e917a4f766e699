"""Export torch model files to ONNX, with the inputs of each file's inputs() and dynamic batch and length axes."""

import argparse
import importlib
import sys
from collections.abc import Mapping
from pathlib import Path

import torch


class Positional(torch.nn.Module):
    """Takes the inputs by position and returns a flat tuple, which both exporters handle."""

    def __init__(self, model, names):
        super().__init__()
        self.model = model
        self.names = names

    def outputs(self, *args):
        result = self.model(**dict(zip(self.names, args, strict=True)))
        if isinstance(result, torch.Tensor):
            return {"output": result}
        if not isinstance(result, Mapping):
            result = {f"output_{i}": value for i, value in enumerate(result)}
        return {name: value for name, value in result.items() if isinstance(value, torch.Tensor)}

    def forward(self, *args):
        return tuple(self.outputs(*args).values())


def dynamic_axes(name, tensor):
    """Token ids are (batch, length); other inputs are (batch, channels, *lengths)."""
    lengths = range(1 if tensor.ndim == 2 else 2, tensor.ndim)
    return {0: "batch", **{axis: f"{name}_{axis}" for axis in lengths}}


def export(spec, out, dynamo):
    file, _, function = spec.partition(":")
    path = Path(file).resolve(strict=True)
    sys.path.insert(0, str(path.parent))
    module = importlib.import_module(path.stem)
    model = getattr(module, function or "model")()
    if hasattr(getattr(model, "config", None), "use_cache"):
        model.config.use_cache = False
    inputs = {name: torch.from_numpy(value) for name, value in module.inputs().items()}
    args = tuple(inputs.values())
    wrapper = Positional(model, list(inputs)).eval()
    with torch.no_grad():
        outputs = list(wrapper.outputs(*args))
    axes = {name: dynamic_axes(name, tensor) for name, tensor in inputs.items()}
    if dynamo:
        shapes = tuple(dict.fromkeys(dims, torch.export.Dim.AUTO) for dims in axes.values())
        options = {"dynamic_shapes": (shapes,), "external_data": False, "verbose": False}
    else:
        options = {"dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(wrapper, args, out, input_names=list(inputs), output_names=outputs, dynamo=dynamo, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", metavar="FILE.py:NAME OUT.onnx")
    parser.add_argument("--dynamo", action="store_true", help="use the dynamo exporter instead of TorchScript")
    args = parser.parse_intermixed_args()
    if len(args.pairs) % 2:
        parser.error("each FILE.py:NAME needs an OUT.onnx")
    for spec, out in zip(args.pairs[::2], args.pairs[1::2], strict=True):
        export(spec, out, args.dynamo)


if __name__ == "__main__":
    main()
