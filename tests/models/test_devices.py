"""What a CPU can show of the GPU paths: where a model is put, in which precision, and what counts as proof."""

from pathlib import Path

import pytest

PLUGINS = f"import sys; sys.path.append({str(Path(__file__).parents[2] / 'plugins')!r})\n"
FUNCTION = """
W = np.random.default_rng(0).standard_normal((32, 32), "f4")

class Tensor:
    def __init__(self, array, kind): self.array, self.shape, self.kind = array, array.shape, kind
    def __dlpack_device__(self): return self.kind, 0

def devices(): return ["cpu", "cuda"]
def from_native(tensor): return tensor.array
def inputs(): return {"x": np.random.default_rng(1).standard_normal((2, 32), "f4")}
def model(): return lambda x: Tensor(x @ W, 2)
def on_the_cpu(): return lambda x: Tensor(x @ W, 1)
def unknown(): return lambda x: x @ W
"""


def test_a_function_passes_on_cuda_only_where_its_outputs_show_it(cli, port):
    told = port(f"{FUNCTION}\ndef device_of_output(tensor): return 'cuda'", "told.py")
    targets = "my_port.py:model", "my_port.py:on_the_cpu", "my_port.py:unknown", f"{told}:unknown"
    run = cli("compare", port(FUNCTION), *targets, "--device", "cuda")
    first = [result for result in run.results if result["case"] == "model/inputs/float32"]
    assert [result["status"] for result in first] == ["pass", "inconclusive", "inconclusive", "pass"]


@pytest.mark.frameworks
def test_torch_moves_a_model_after_halving_it_and_a_program_with_its_graph(script):
    code = """
import torch
from tensorparity_torch.models.loader import wrap

model = wrap(torch.nn.Linear(4, 4), "meta")
model.convert("float16")
assert (model.module.weight.dtype, model.module.weight.device.type) == (torch.float16, "cpu")
assert {weight.device.type for weight in model.weights().values()} == {"meta"}

class Counting(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(4, device=x.device)

program = wrap(torch.export.export(Counting(4, 4), (torch.ones(2, 4),)), "meta")
assert program({"x": torch.ones(2, 4).numpy()}).device.type == "meta"
"""
    script("torch", PLUGINS + code)


@pytest.mark.frameworks
def test_tf32_is_off_whatever_the_file_has_set_and_however_late_it_imports(cli, port):
    code = """
        def inputs(): return {"x": np.linspace(1, 2, 8, dtype="f4")}

        def model():
            import torch
            torch.set_float32_matmul_precision("high")

            def call(x):
                assert torch.get_float32_matmul_precision() == "highest" and not torch.backends.cudnn.allow_tf32
                return x.sin()  # so it also takes only torch's tensors
            return call
    """
    run = cli("compare", port(code))
    assert run.status == 0, run.text


@pytest.mark.frameworks
def test_jax_takes_no_memory_ahead(cli, port):
    code = """
        import os, jax
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
        def model(): return lambda x: jax.numpy.sin(x)
    """
    run = cli("compare", port(code), "--shape", "x=2,8")
    assert run.status == 0, run.text


@pytest.mark.frameworks
def test_an_onnx_node_on_the_cpu_counts_unless_it_computes_a_shape(script):
    code = """
import onnx
from tensorparity_onnxruntime.models import placing, sessions

text = "g (float[n,4] x) => (float[m] y) {s = Shape(x) p = ReduceProd(s) t = Tanh(x) y = Reshape(t, p)}"
onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}'), "m.onnx")
sessions.CUDA = sessions.CPU  # so that every node falls back, with or without a GPU
print(placing.strayed(sessions.start("m.onnx", "cuda", optimised=False), "m.onnx"))
"""
    assert script("onnxruntime", PLUGINS + code).endswith("['Reshape', 'Tanh']\n")


@pytest.mark.frameworks
def test_tensorflows_silent_move_to_the_cpu_is_seen(script):
    code = """
import tensorflow as tf
from tensorparity_tensorflow.models import placing

tf.config.set_visible_devices([], "GPU")
x = tf.ones(3)
placing.setup("cuda")
result, strayed = placing.strictly(lambda: tf.tanh(x))
print(bool(strayed), placing.device_of(result))
"""
    assert script("tensorflow", PLUGINS + code) == "True cpu\n"


@pytest.mark.frameworks
def test_keras_on_torch_keeps_to_the_device(zoo, tmp_path):
    code = """
import os; os.environ.update(KERAS_BACKEND="torch", KERAS_TORCH_DEVICE="meta")
import keras, numpy as np
from tensorparity_tensorflow.models import keras_models

keras_models.setup("cpu")
model = keras_models.wrap(keras.Sequential([keras.Input([4], name="x"), keras.layers.Dense(2)]), "cpu")
print(model({"x": np.ones((1, 4), "f4")}).device)
"""
    assert zoo.run("torch", "-c", PLUGINS + code, cwd=tmp_path, beside="tensorflow") == "cpu\n"
