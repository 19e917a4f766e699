"""Targets in half precision, whose steps are judged on their own inputs."""

import pytest

FIRST = "model/inputs/float16"

# Twenty blocks, whose rounding piles up to far more than one step's.
DEEP = """
W = (rng.standard_normal((20, 32, 32)) / 4).astype("float32")

def inputs():
    return {"x": np.random.default_rng(1).standard_normal((4, 6, 32)).astype("float32")}

def forward(x, dtype, gain=1.0):
    weights = W.astype(dtype)
    x = x.astype(dtype)
    for number in range(20):
        mixed = x @ weights[number] * (gain if number == 17 else 1)
        active = np.tanh(mixed)
        x = x + active / 8
    return x

def model(): return lambda x: forward(x, "float32")
def right(): return lambda x: forward(x, "float16")
def louder(): return lambda x: forward(x, "float16", gain=1.02)
"""


def test_a_bug_that_the_outputs_hide_is_found_at_its_step(judged):
    run, failing = judged(DEEP, "louder", "right", dtypes=["float16"])
    result = run.result(FIRST)
    assert failing["right"] == {}
    assert (result["status"], result["culprit"]["op"]) == ("mismatch", "mixed")
    assert result["error_ratio"] < 16


# Its code has no cast, so it has a twin in float32.
TWIN = """
W = {name: (rng.standard_normal((32, 32)) / 6).astype("float32") for name in ("table", "first", "second")}
HALF = {name: array.astype("float16") for name, array in W.items()}

def inputs():
    return {"x": np.random.default_rng(1).standard_normal((8, 32)).astype("float32")}

def network(weights, gain=1.0, product=np.matmul):
    def forward(x):
        hidden = product(x, weights["first"]) + weights["table"][0]
        active = np.tanh(hidden * gain)
        y = product(active, weights["second"])
        return y
    return forward

def model(): return network(W)
def right(): return network(HALF)
def louder(): return network(HALF, gain=1.0002)

def truncated():
    return network({name: (array.view("u4") & 0xFFFFE000).view("f4").astype("f2") for name, array in W.items()})

def tensor_cores():
    return network(W, product=lambda a, b: a.astype("f2").astype("f4") @ b.astype("f2").astype("f4"))

def corrupt():
    table = HALF["table"].copy()
    table[-1] = 0
    return network({**HALF, "table": table})
"""


def test_a_bug_far_below_one_steps_rounding_shows_in_the_twin(judged):
    run, failing = judged(TWIN, "louder", "right", "truncated", "tensor_cores", dtypes=["float16"])
    assert [name for name in failing if failing[name]] == ["louder"]
    assert run.result(FIRST)["culprit"]["op"] == "active"
    assert run.result(FIRST)["message"].startswith("without its rounding")


def test_a_wrong_row_of_a_weight_fails_although_no_input_reaches_it(judged):
    run, _ = judged(TWIN, "corrupt", dtypes=["float16"])
    assert run.result(FIRST)["status"] == "mismatch"
    assert run.result(FIRST)["culprit"]["op"] == "hidden"
    assert "steps of its format from the source's weights.table" in run.result(FIRST)["message"]


MERGED = """
W, A = (rng.standard_normal((2, 16, 16)) / 4).astype("float32")
BOTH = (W + A).astype("float16")

def inputs():
    x = np.random.default_rng(1).standard_normal((2, 8, 16)).astype("float32")
    return {"x": x, "mask": np.array([[1] * 8, [1] * 5 + [0] * 3])}

def pooled(hidden, mask, hiding=-1e4, eps=1e-5):
    normed = hidden / np.sqrt(np.square(hidden).mean(-1, keepdims=True) + eps)
    shares = np.exp(np.where(mask[..., None] > 0, normed, hiding))
    return (shares * normed).sum(1) / shares.sum(1)

def model(): return lambda x, mask: pooled(x @ W + x @ A, mask)
def right(): return lambda x, mask: pooled(x.astype("float32") @ BOTH, mask)
def weak_mask(): return lambda x, mask: pooled(x.astype("float32") @ BOTH, mask, hiding=-6)
"""


def test_a_twin_with_a_merged_adapter_is_still_held_to_the_mask(judged):
    run, failing = judged(MERGED, "weak_mask", "right", dtypes=["float16"])
    assert failing["right"] == {}
    assert "what the padding holds reaches output" in run.result(FIRST)["message"]


def test_a_black_box_says_how_large_an_error_could_have_hidden(cli, port, tmp_path):
    source = port(f"rng = np.random.default_rng(0)\n{DEEP}\nnp.savez('dump.npz', y=right()(**inputs()))", "m.py")
    cli("compare", source, "--out", "first")
    run = cli("compare", source, "dump.npz", "--dtype", "float16")
    (gap,) = [gap for result in run.results for gap in result["coverage"]["gaps"] if gap["name"] == "each step"]
    assert (run.status, gap["hole"]) == (0, False)
    assert "% of an output could have hidden" in gap["reason"]


ENCODER = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(64), nn.Linear(64, 192), nn.Linear(64, 64)
        self.scale, self.spelt_out = 0.25, False

    def forward(self, x):
        if self.spelt_out:
            centred = x - x.mean(-1, keepdim=True)  # so near to x that it could be taken for that
            normed = centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()
        else:
            normed = self.norm(x)
        q, k, v = self.qkv(normed).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        if self.spelt_out:
            mixed = (q @ k.mT * self.scale).softmax(-1) @ v
        else:
            mixed = nn.functional.scaled_dot_product_attention(q, k, v, scale=self.scale)
        return x + self.out(mixed.transpose(1, 2).flatten(2))

def inputs():
    return {"input": np.random.default_rng(1).standard_normal((2, 12, 64)).astype("float32")}

def model():
    torch.manual_seed(0)
    return nn.Sequential(*(Block() for _ in range(6))).eval()

def right():
    port = model()
    for block in port:
        block.spelt_out = True
    return port

def louder():
    port = right()
    port[3].qkv.weight.data *= 1.04
    return port

def flatter():
    port = right()
    port[4].scale = 0.125
    return port

def only_in_half():
    port = right()
    port[2].out.register_forward_hook(lambda _, x, y: y * 1.04 if y.dtype == torch.bfloat16 else y)
    return port

def with_casts(eps=1e-5):
    port = right().bfloat16()
    port[1].spelt_out, port[1].norm.eps = False, eps
    port.register_forward_pre_hook(lambda _, args, named: ((), {"input": named["input"].bfloat16()}), with_kwargs=True)
    return port

def epsilon(): return with_casts(eps=1e-3)
"""


@pytest.mark.frameworks
def test_a_torch_port_in_bfloat16_has_each_bug_placed_and_named(cli, port):
    file = port(ENCODER, "m.py")
    ports = "right", "with_casts", "louder", "flatter", "only_in_half", "epsilon"
    run = cli("compare", file, *(f"{file}:{name}" for name in ports), "--dtype", "bfloat16")
    first = {r["backend"].rpartition(":")[2]: r for r in run.results if r["case"] == "model/inputs/bfloat16"}
    assert {r["status"] for r in run.results if r["backend"].endswith(ports[:2])} == {"pass"}
    assert (first["louder"]["culprit"]["layer"], first["louder"]["cause"]) == ("3.qkv", "weight-scale")
    assert (first["flatter"]["culprit"]["layer"], first["flatter"]["cause"]) == ("4", "attention-scale")
    assert (first["epsilon"]["culprit"]["layer"], first["epsilon"]["cause"]) == ("1.norm", "epsilon")
    assert first["only_in_half"]["culprit"]["layer"] == "2.out"
    assert max(result["error_ratio"] for result in first.values()) < 16
