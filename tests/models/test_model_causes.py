"""Why a whole model's port differs: with a culprit, as a black box, several at once, and below the noise."""

import numpy as np
import pytest

FIRST = "model/inputs/float32"

TORCH = """
import torch
from torch import nn
from torch.nn import functional

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.act, self.down = nn.LayerNorm(32), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32)

    def forward(self, x):
        return x + self.down(self.act(3 * self.up(self.norm(x))))

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.blocks = nn.Conv2d(3, 32, 3, 2, 1), nn.Sequential(Block(), Block())
        self.head = nn.Linear(32, 48)

    def forward(self, image):
        return self.head(self.blocks(self.stem(image).flatten(2).transpose(1, 2) / 10))

def inputs():
    return {"image": np.random.default_rng(0).random((2, 3, 16, 16), "float32")}

def model():
    torch.manual_seed(0)
    return Net().eval().requires_grad_(False)

def changed(*changes):
    port = model()
    for change in changes:
        change(port)
    return port

def tanh(port):
    for block in port.blocks:
        block.act.approximate = "tanh"

def epsilon(port):
    port.blocks[1].norm.eps = 3e-3

def transposed(port):
    port.blocks[0].down.weight.copy_(port.blocks[0].down.weight.T.clone())

def bgr(port):
    port.register_forward_pre_hook(lambda _, args, named: ((), {"image": named["image"].flip(1)}), with_kwargs=True)

def unloaded(port):
    port.blocks[1].up = nn.Linear(32, 32)

def unheard_of(port):
    port.blocks[1].act.forward = torch.sinc
"""
CAUSES = {
    "tanh": "tanh-gelu",
    "epsilon": "epsilon",
    "transposed": "weights-transposed",
    "bgr": "channel-order",
    "unloaded": "weight-not-loaded",
    "tanh, epsilon, transposed": "epsilon+tanh-gelu+weights-transposed",
    "epsilon, unheard_of": None,
}


@pytest.fixture
def ports(port):
    """Writes the source, with a function for each of these lists of changes, and returns what `compare` takes."""

    def write(*changes):
        functions = "".join(f"\ndef port{number}(): return changed({own})" for number, own in enumerate(changes))
        name = port(TORCH + functions, "net.py")
        return [name, *(f"{name}:port{number}" for number in range(len(changes)))]

    return write


def first_results(run, case=FIRST):
    return [run.result(case, backend["name"]) for backend in run.report["backends"]]


@pytest.mark.frameworks
def test_causes_at_a_culprit(cli, ports):
    run = cli("compare", *ports(*CAUSES))
    results = first_results(run)
    assert [result["cause"] for result in results] == list(CAUSES.values()), run.text
    assert "In blocks.1.norm, the epsilon is 3e-3, and the source's is 1e-5." in run.text
    assert "Set the epsilon to 1e-5" in (run.folder / "report.html").read_text()
    assert "goes wrong next at blocks.1.act" in " ".join(results[-1]["clues"])


@pytest.mark.frameworks
def test_a_constant_is_fitted_where_a_later_layer_is_nearer_than_the_culprits_partner(cli, port):
    code = """
        import torch
        from torch import nn

        class Block(nn.Module):
            def __init__(self, eps):
                super().__init__()
                self.norm, self.linear = nn.LayerNorm(64, eps), nn.Linear(64, 64)

            def forward(self, x):
                return x + torch.tanh(self.linear(self.norm(x))) / 10

        def model(eps=1e-5):
            torch.manual_seed(0)
            return nn.Sequential(Block(1e-5), Block(eps), Block(1e-5)).eval()

        def wrong(): return model(1.0)
        def inputs(): return {"input": np.random.default_rng(0).standard_normal((8, 64), "float32")}
    """
    run = cli("compare", port(code), "my_port.py:wrong")
    assert "In 1.norm, the epsilon is 1, and the source's is 1e-5." in run.text


@pytest.mark.frameworks
def test_causes_in_a_black_box(cli, ports, script):
    changes = ["tanh", "epsilon", "transposed", "bgr", "unheard_of"]
    source, *_ = ports(*changes)
    code = f"""
        import numpy as np, torch, net
        for number in range({len(changes)}):
            answer = getattr(net, f"port{{number}}")()(image=torch.from_numpy(net.inputs()["image"]))
            np.save(f"dump{{number}}.npy", answer.numpy())
    """
    script("torch", code)
    run = cli("compare", source, *(f"dump{number}.npy" for number in range(len(changes))))
    assert [result["cause"] for result in run.results] == [CAUSES.get(change) for change in changes], run.text
    assert "on one set of inputs only" in run.text


@pytest.mark.frameworks
def test_half_precision_drowns_no_known_mistake_of_a_model(cli, ports):
    run = cli("compare", *ports("", "tanh"), "--dtype", "float16")
    right, wrong = first_results(run, "model/inputs/float16")
    assert (right["status"], wrong["status"], wrong["cause"]) == ("pass", "mismatch", "tanh-gelu"), run.text
    assert wrong["error_ratio"] < 16


@pytest.mark.frameworks
def test_an_onnx_source_has_its_attributes_tried(cli, ports, script):
    ports("epsilon")
    code = """
        import torch, net
        for name in ("model", "port0"):
            image = torch.from_numpy(net.inputs()["image"])
            torch.onnx.export(getattr(net, name)(), (image,), f"{name}.onnx", dynamo=False)
    """
    script("torch", code)
    assert cli("compare", "model.onnx", "port0.onnx").result(FIRST)["cause"] == "epsilon"


def test_a_function_has_its_constants_and_weights_tried(cli, network, wrong):
    turned = network("turned.py", "W['second'] = W['second'].T.copy()\ndef model(): return lambda x: forward(x)")
    run = cli("compare", "source.py", wrong, turned)
    assert [result["cause"] for result in first_results(run)] == ["epsilon", "weights-transposed"], run.text
    assert "the epsilon is 1e-3, and the source's is 1e-5" in run.text
    assert "Set the epsilon to 1e-5" in cli("explain", "tensorparity-report", FIRST, "-b", "wrong").text


def test_a_cause_must_hold_on_other_inputs(compared, network):
    code = """
    def model(): return lambda x: forward(x, eps=1e-3 if np.array_equal(x, inputs()["x"]) else 1e-2)
    """
    result = compared("source.py", network("b.py", code)).result(FIRST)
    assert (result["status"], result["cause"]) == ("mismatch", None)


def test_without_a_cause_the_shape_of_the_error_is_told(cli, network):
    run = cli("compare", "source.py", network("b.py", "def model(): return lambda x: np.roll(forward(x), 1, 1)"))
    assert run.result(FIRST)["cause"] is None
    assert "shifted by 1" in run.text


def test_the_search_says_when_its_time_ended_it(cli, network, wrong):
    run = cli("compare", "source.py", wrong, "--search-time", 0)
    result = run.result(FIRST)
    assert (result["cause"], result["culprit"]["layer"]) == (None, "forward[0].norm[0]")
    assert "ended by its limit of 0 s" in run.text


def test_experiments_leave_the_source_as_it_was(cli, network, wide, wrong):
    alone = cli("compare", "source.py", wide, "--out", "alone")
    after = cli("compare", "source.py", wrong, wide)
    ratios = [[r["error_ratio"] for r in run.results if r["backend"] == "wide"] for run in (alone, after)]
    assert np.allclose(*ratios, rtol=0.5)
