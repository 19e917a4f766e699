"""Weights in a file or in shared memory are never written, and a model's writes into its inputs are seen."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tensorparity._subjects.process.remote.models.functions import Function
from tensorparity._subjects.process.remote.models.tensors import Reader

MAPPED = """
    import collections, functools, mmap, types

    def opened(number, mode="r+"):
        return np.load("weights.npy", mmap_mode=mode)[number]

    def inputs():
        return {"x": np.random.default_rng(1).standard_normal((4, 32), "float32")}
"""


@pytest.fixture
def untouched(tmp_path):
    """Says whether the file of weights was ever written, even with the bytes that it had."""
    path = tmp_path / "weights.npy"
    np.save(path, np.random.default_rng(0).standard_normal((8, 32, 32), "float32") / 5)
    os.utime(path, (0, 0))
    saved = path.read_bytes()
    (tmp_path / "saved.npy").write_bytes(saved)
    return lambda: path.read_bytes() == saved and path.stat().st_mtime == 0


def test_a_function_gets_private_copies_wherever_it_holds_mapped_arrays(cli, port, untouched):
    code = """
    GLOBAL = opened(0)

    def model():
        with open("weights.npy", "r+b") as file:
            closed = np.frombuffer(mmap.mmap(file.fileno(), 0), "float32")[-1024:].reshape(32, 32)
        pair = collections.namedtuple("Pair", "first rest")(opened(1, "r"), (opened(2).T,))
        held = types.SimpleNamespace(attribute=opened(3), table={"list": [opened(4, "r")]})

        def forward(bound, x, default=opened(6)):
            assert open("weights.npy", "rb").read() == open("saved.npy", "rb").read()
            used = GLOBAL, pair.first, pair.rest[0], held.attribute, held.table["list"][0], bound, default, closed
            for number, (weight, saved) in enumerate(zip(used, loaded())):
                if (weight != saved).any():
                    open(f"moved-{number}", "w").close()
                x = np.tanh(x @ weight)
            return x

        return functools.partial(forward, opened(5))

    def loaded():
        return [weight.T if number == 2 else weight for number, weight in enumerate(np.load("saved.npy"))]

    def chain(weights):
        return lambda x: functools.reduce(lambda x, w: np.tanh(x.astype("float64") @ w), weights, x).astype(x.dtype)

    def right(): return chain(loaded())
    def transposed(): return chain(list(np.load("saved.npy")))
    """
    file = port(MAPPED + code)
    run = cli("compare", file, f"{file}:right", f"{file}:transposed")
    assert untouched()
    assert run.result("model/inputs/float32", "my_port:right")["status"] == "pass"
    assert run.result("model/inputs/float32", "my_port:transposed")["cause"] == "weights-transposed"
    assert len(list(run.folder.parent.glob("moved-*"))) == 8


@pytest.mark.frameworks
def test_torch_tensors_over_a_file_are_copied_before_they_move(cli, port, untouched):
    code = """
    import torch

    class Net(torch.nn.Module):
        def __init__(self, first, second, third, array):
            super().__init__()
            self.first, self.second, self.array = torch.nn.Parameter(first), torch.nn.Parameter(second), array
            self.register_buffer("third", third)

        def forward(self, x):
            assert open("weights.npy", "rb").read() == open("saved.npy", "rb").read()
            x = torch.tanh(torch.tanh(x @ self.first) @ self.second) @ self.third
            return x @ torch.as_tensor(self.array).to(x.dtype)

    def mapped():
        with torch.inference_mode():
            whole = torch.from_file("weights.npy", shared=True, size=32 + 3 * 1024)
        return torch.from_numpy(opened(0)), torch.from_numpy(opened(1, "r")), whole[-1024:].view(32, 32)

    def model(): return Net(*mapped(), opened(3)).eval()
    def right(): return Net(*torch.from_numpy(np.load("saved.npy")[:3]), np.load("saved.npy")[3]).eval()
    def transposed(): return Net(right().first.T, right().second, right().third, right().array).eval()

    def function():
        a, b, c, d = *mapped(), torch.from_numpy(opened(3)).share_memory_()
        return lambda x: (torch.tanh(torch.tanh(torch.from_numpy(x) @ a) @ b) @ c @ d).numpy()
    """
    file = port(MAPPED + code)
    run = cli("compare", file, f"{file}:right", f"{file}:transposed", "--dtype", "bfloat16")
    assert untouched()
    assert run.result("model/inputs/bfloat16", "my_port:right")["status"] == "pass"
    assert run.result("model/inputs/bfloat16", "my_port:transposed")["cause"] == "weights-transposed"
    assert cli("compare", f"{file}:function", f"{file}:right", "--dtype", "float16").status == 0
    assert untouched()


def test_a_loaders_mapped_weights_stay_unmoved(cli, port, install, untouched):
    plugin = """
        from tensorparity import ModelLoader, hookimpl

        @hookimpl
        def tensorparity_model_loaders():
            return [ModelLoader("acme", "acme_plugin.loader", suffixes=[".acme"])]
    """
    loader = """
        import numpy as np

        class Model:
            inputs = [{"name": "x"}]
            def __init__(self): self.arrays = np.load("weights.npy", mmap_mode="r+")
            def __call__(self, inputs): return inputs["x"] @ self.arrays[0]
            def weights(self): return {"w": self.arrays[0]}
            def set_weights(self, arrays, moved): self.arrays[0] = arrays["w"]

        def load(path, device): return Model()
    """
    file = port(MAPPED + "\n    def model(): return lambda x: x @ opened(0, 'r').astype(x.dtype)")
    run = cli("compare", port("", "net.acme"), file, "--dtype", "float16", env=install(plugin=plugin, loader=loader))
    assert untouched()
    assert run.status == 0, run.text


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's mappings")
def test_a_mapped_array_that_the_function_writes_is_not_cut_off(tmp_path):
    channel = np.memmap(tmp_path / "channel", "float32", "w+", shape=8)

    def through_the_file(x):
        channel[:] = x
        return np.fromfile(tmp_path / "channel", "float32")

    model = Function(through_the_file, None, Reader([]), [], "cpu")
    model({"x": np.ones(8, "float32")})
    model.unshare(["channel"])
    assert (model({"x": np.full(8, 2, "float32")}) == 2).all()


@pytest.mark.parametrize("file", [None, SimpleNamespace(to_native=lambda array, dtype, device: array.copy())])
def test_a_functions_write_into_a_converted_input_is_seen(file):
    model = Function(lambda x, y: np.add(x, y, out=y), file, Reader([]), [], "cpu")
    model.convert("float16")
    model({"x": np.float32([0.1, np.nan]), "y": np.float32([1, 2])})
    assert model.changed == ["y"]
