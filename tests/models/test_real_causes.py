"""Bugs of real ports and exports, each with the cause, the place and the fix that a reader needs."""

import numpy as np
import pytest

from tensorparity._subjects.process.remote.models import tables

FIRST, LONGER = "model/inputs/float32", "model/other-length/float32"

TORCH = """
import torch
from torch import nn
from torch.nn import functional

def angles(base):
    return torch.outer(torch.arange(20.0), 1 / base ** (torch.arange(0, 8, 2) / 8))

class Attention(nn.Module):
    def __init__(self, bug):
        super().__init__()
        self.bug, self.qkv, self.out = bug, nn.Linear(16, 48), nn.Linear(16, 16)
        both = angles(5e4 if bug == "base" else 1e4).repeat(1, 2)
        self.register_buffer("cos", both.cos(), persistent=False)
        self.register_buffer("sin", both.sin(), persistent=False)
        turns = angles(500 if bug == "complex" else 2000)
        self.turns = torch.polar(torch.ones_like(turns), turns)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        cos, sin = self.cos[: x.shape[1]], self.sin[: x.shape[1]]
        q = q * cos + torch.cat([-q[..., 4:], q[..., :4]], -1) * sin
        k = torch.view_as_real(torch.view_as_complex(k.unflatten(-1, (4, 2))) * self.turns[: x.shape[1]]).flatten(-2)
        return x + self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))

class Mixer(nn.Module):
    def __init__(self, bug):
        super().__init__()
        self.bug, self.a, self.b = bug, nn.Linear(16, 16), nn.Linear(16, 16)
        self.bias = nn.Parameter(torch.randn(12, 12))

    def forward(self, x):
        a, b, n = self.a(x), self.b(x), x.shape[1]
        gap = b - a if self.bug == "sub" else a - b
        a, b = a.exp(), b.exp()
        share = b / a if self.bug == "div" else a / b
        bias = self.bias.flatten()[: n * n].view(n, n) if self.bug == "stride" else self.bias[:n, :n]
        return bias @ (gap + share)

class Net(nn.Module):
    def __init__(self, bug):
        super().__init__()
        self.bug, self.blocks = bug, nn.Sequential(Attention(bug), Attention(bug))
        self.mixer, self.head = Mixer(bug), nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x):
        x = self.mixer(self.blocks(x))
        return self.head(x.to(self.head[0].weight.dtype)).float()

def model(bug=None):
    torch.manual_seed(0)
    return Net(bug).eval()

def narrow():
    port = model()
    port.head.bfloat16()
    return port

def inputs(): return {"x": np.random.default_rng(0).standard_normal((2, 12, 16), "float32")}
"""

EXPORTED = """
import torch
from torch import nn
from torch.nn import functional

class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        return x + self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))

class Pool(nn.Module):
    frozen = None

    def size(self, x, use):
        return len(x[0]) if self.frozen == use else x.shape[1]

    def forward(self, x):
        return x.sum(1) / self.size(x, "divisor") + x[:, self.size(x, "index") - 3]

def model():
    torch.manual_seed(0)
    return nn.Sequential(Attention(), Attention(), Pool()).eval()

def inputs(): return {"input": np.random.default_rng(0).standard_normal((2, 12, 16), "float32")}
"""

EXPORT = """
import onnx, torch, net

def export(name, frozen=None, length=12):
    model = net.model()
    model[2].frozen = frozen
    axes = {"input": {0: "batch", 1: "length"}}
    x = torch.zeros(2, length, 16)
    torch.onnx.export(model, (x,), f"{name}.onnx", input_names=["input"], dynamic_axes=axes, dynamo=False)

export("divisor", "divisor"), export("index", "index"), export("earlier", "divisor", 7), export("right")
for name in ("axis", "unknown"):
    graph = onnx.load("right.onnx")
    softmax = [node for node in graph.graph.node if node.op_type == "Softmax"][1]
    if name == "axis":
        softmax.attribute[0].i = 2
    else:
        softmax.op_type = "Softsign"
        softmax.ClearField("attribute")
    onnx.save(graph, f"{name}.onnx")
"""

NUMPY = """
rng = np.random.default_rng(0)
A, B, BIAS = (rng.standard_normal(shape).astype("float32") / 4 for shape in [(16, 16), (16, 16), (12, 12)])
ANGLES = np.arange(20)[:, None] / 1e4 ** (np.arange(8) / 8)
TURNS = np.exp(1j * ANGLES).astype("complex64")

def rotate(x):
    turned = x.view("complex64") * TURNS[: x.shape[1]]
    return turned.view("float32")

def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)

def mix(x):
    n = x.shape[1]
    a = rotate(x @ A)
    b = x @ B
    gap = a - b
    mixed = BIAS[:n, :n] @ gap
    pooled = mixed.sum(1) / n
    return softmax(pooled, axis=-1)

def model(): return lambda x: mix(x)
def inputs(): return {"x": np.random.default_rng(1).standard_normal((2, 12, 16), "float32")}
"""


def causes(run, backend):
    return {
        result["cause"] for result in run.results if result["backend"] == backend and result["status"] == "mismatch"
    }


def why(run, backend):
    explanation = next(r["explanation"] for r in run.results if r["backend"] == backend and r["cause"])
    return f"{explanation['summary']} {explanation['fix']}"


@pytest.mark.frameworks
def test_the_bugs_of_a_torch_port(cli, port):
    bugs = {"base": "rope-base", "complex": "rope-base", "sub": "operands-swapped", "div": "operands-swapped"}
    bugs |= {"stride": "row-stride"}
    name = port(TORCH + "".join(f"\ndef {bug}(): return model('{bug}')" for bug in bugs), "net.py")
    bugs |= {"narrow": "lower-precision"}
    run = cli("compare", name, *(f"{name}:{bug}" for bug in bugs))
    assert {bug: causes(run, f"net:{bug}") for bug in bugs} == {bug: {cause} for bug, cause in bugs.items()}, run.text
    assert "blocks.1, the base of the frequencies is 50000, and the source's is 10000" in why(run, "net:base")
    assert "is 500, and the source's is 2000" in why(run, "net:complex")
    assert "In mixer, the operands of the subtraction are swapped" in why(run, "net:sub")
    assert "Convert head to float32" in why(run, "net:narrow")
    assert "tracer" not in run.text


@pytest.mark.frameworks
def test_the_bugs_of_an_export(cli, port, script):
    port(EXPORTED, "net.py")
    script("torch", EXPORT)
    bugs = dict.fromkeys(["divisor", "index", "earlier"], "frozen-size") | {"axis": "softmax-over-wrong-axis"}
    run = cli("compare", "net.py", *(f"{bug}.onnx" for bug in [*bugs, "unknown"]))
    assert {bug: causes(run, bug) for bug in bugs} == {bug: {cause} for bug, cause in bugs.items()}, run.text
    assert "the div has 12, whatever" in why(run, "divisor")
    assert "the div has 7, whatever" in why(run, "earlier")
    assert "runs over axis=2. Take the softmax over axis=-1" in why(run, "axis")
    assert run.result(FIRST, "axis")["culprit"]["target"] == "/1/Softmax"
    outcomes = run.report["model"]["outcomes"]
    assert causes(run, "unknown") == {None}
    assert "/1/Mul_1; /1/MatMul; /1/Softmax" in " ".join(
        next(o for o in outcomes if o["backend"] == "unknown")["notes"]
    )


@pytest.mark.parametrize(
    ("right", "wrong", "cause", "words"),
    [
        ("1e4 **", "3e5 **", "rope-base", "is 300000, and the source's is 10000"),
        ("a - b", "b - a", "operands-swapped", "In mix, the operands of the expression a - b are swapped"),
        ("BIAS[:n, :n]", "BIAS.ravel()[: n * n].reshape(n, n)", "row-stride", "BIAS[:n, :n]"),
        ("axis=-1", "axis=0", "softmax-over-wrong-axis", "runs over axis=0. Take the softmax over axis=-1"),
        ("sum(1) / n", "sum(1) / 12", "frozen-size", "the expression n has 12, whatever"),
    ],
)
def test_the_bugs_of_a_function(compared, port, right, wrong, cause, words):
    run = compared(port(NUMPY, "a.py"), port(NUMPY.replace(right, wrong), "b.py"))
    assert causes(run, "b") == {cause}
    assert words in why(run, "b")


def test_a_factor_that_holds_at_one_size_only_is_no_cause(compared, network):
    source = network("a.py", "def model(): return lambda x: forward(x).mean(1)")
    run = compared(source, network("b.py", "def model(): return lambda x: forward(x).sum(1) / 5"))
    assert causes(run, "b") == {None}
    assert "At these sizes only" in " ".join(run.result(LONGER)["clues"])


def test_the_fix_names_the_function_that_is_left_in_half_precision(compared, network):
    code = """
    HEAD = W["head"].astype("float16")
    def head(x):
        logits = x.astype("float16") @ HEAD
        return logits.astype("float32")
    def port(x):
        mixed = norm(np.tanh(x @ W["first"])) @ W["second"]
        return head(mixed + x)
    def model(): return lambda x: port(x)
    """
    run = compared("source.py", network("b.py", code))
    assert run.result(FIRST)["cause"] == "lower-precision"
    assert "Convert port[0].head[0] to float32" in why(run, "b")


LAYOUTS = {
    "frequencies": lambda a: a[1],
    "angles": lambda a: np.tile(a, 2),
    "cosines in halves": lambda a: np.tile(np.cos(a), 2)[None, None],
    "sines in pairs": lambda a: np.sin(a).repeat(2, -1)[:, None],
    "signed sines": lambda a: np.hstack([-np.sin(a), np.sin(a)]),
    "positions last": lambda a: np.cos(a).T,
    "stacked first": lambda a: np.stack([np.cos(a), np.sin(a)]),
    "sinusoids": lambda a: np.stack([np.sin(a), np.cos(a)], -1).reshape(len(a), -1),
    "matrices": lambda a: np.stack([np.cos(a), -np.sin(a), np.sin(a), np.cos(a)], -1),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("count", [4, 64])
def test_a_table_is_rebuilt_in_its_own_layout(layout, count):
    own, other = (layout(np.arange(50)[:, None] / base ** (np.arange(count) / count)) for base in (5e5, 1e4))
    assert tables.read(own.astype("float32")).base == 5e5
    assert np.allclose(tables.rebuilt(own.astype("float32"), 1e4), other, atol=1e-5)


def test_a_mask_is_no_table():
    assert not any(map(tables.read, [np.tri(8), np.eye(8), np.zeros((8, 8)), np.ones(8)]))
