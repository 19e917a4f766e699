"""Targets that get a sequence in pieces, and their tokenizers."""

import pytest

# One rotary attention layer in NumPy, whose cache can have a bug.
DECODER = """
rng = np.random.default_rng(0)
W = {name: (rng.standard_normal((32, 32)) / 4).astype("float32") for name in ("embed", "q", "k", "v", "head")}
SHARED = {}

def inputs():
    ids = np.random.default_rng(1).integers(32, size=(2, 9))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}

def rotated(x, positions):
    angles = (positions[:, None] * 100.0 ** -(np.arange(16) / 16)).astype("float32")
    a, b = x[..., :16], x[..., 16:]
    return np.concatenate([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1)

def forward(input_ids, attention_mask, cache, bug=""):
    x, held = W["embed"][input_ids], cache.get("k", np.zeros((0, 0))).shape[1]
    start = {"restart": 0, "lag": max(held - 1, 0)}.get(bug, held)
    positions = start + np.arange(x.shape[1])
    q = rotated(x @ W["q"], positions)
    k = rotated(x @ W["k"], positions)
    v = x @ W["v"]
    for name, new in {"k": k, "v": v, "mask": attention_mask}.items():
        new = new.astype("float16").astype(new.dtype) if bug == "half" else new
        cache[name] = np.concatenate([cache[name], new], 1) if held and bug != "lost" else new
    keys = np.cumsum(np.ones(cache["k"].shape[1]))
    queries = keys[-x.shape[1] :, None]
    visible = (keys <= queries) | (bug == "ahead" and held > 0)
    visible = visible & ((keys > queries - 300) | (bug != "window"))
    visible = visible & ((cache["mask"][:, None] > 0) | (bug == "padding" and held > 0))
    scores = np.where(visible, q @ cache["k"].mT, -1e4)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = shares / shares.sum(-1, keepdims=True) @ cache["v"]
    return {"logits": (x + mixed) @ W["head"]}

def port(bug):
    def call(input_ids, attention_mask): return forward(input_ids, attention_mask, {})
    call.bug = bug
    return call

def start_sequence(model):
    cache = SHARED if model.bug == "shared" else {}
    def step(input_ids, attention_mask):
        if "k" in cache and len(cache["k"]) != len(input_ids):
            cache.clear()
        return forward(input_ids, attention_mask, cache, model.bug)
    return step

def model(): return port("")
for bug in ("right", "restart", "lag", "half", "lost", "ahead", "window", "padding", "shared"):
    globals()[bug] = lambda bug=bug: port(bug)
"""


def first_failures(run):
    found = {}
    for result in run.results:
        if result["status"] != "pass":
            found.setdefault(result["backend"].rpartition(":")[2], []).append(result)
    return {name: next((r for r in results if r["cause"]), results[0]) for name, results in found.items()}


def test_each_bug_of_a_cache_is_caught_and_named(cli, port):
    causes = {
        "restart": "positions-restart",
        "lag": "positions-lag",
        "half": "cache-in-fewer-bits",
        "lost": "cache-lost",
        "ahead": "chunks-see-ahead",
        "padding": "left-padding-ignored",
        "shared": "cache-shared",
        "window": None,
    }
    file = port(DECODER, "m.py")
    run = cli("compare", file, *(f"{file}:{name}" for name in ("right", *causes)), "--search-time", "3")
    failed = first_failures(run)
    assert {name: result["cause"] for name, result in failed.items()} == causes
    assert "the first wrong position is 300, in piece 1 of 14" in failed["window"]["message"]
    assert "without the cache it is right there" in failed["restart"]["message"]
    assert failed["lag"]["culprit"]["layer"].endswith("rotated[0]")
    assert "m:right: Its greedy text is the source's for all 15 tokens" in run.text


def test_a_target_that_takes_no_later_chunk_still_gets_a_long_prompt(cli, port):
    refusal = """    def step(input_ids, attention_mask):
        if cache and input_ids.shape[1] > 1:
            raise NotImplementedError("one token at a time")
"""
    file = port(DECODER.replace("    def step(input_ids, attention_mask):\n", refusal), "m.py")
    run = cli("compare", file, f"{file}:window", "--search-time", "0")
    assert [result["case"] for result in run.results if result["status"] != "pass"] == ["model/long-in-pieces/float32"]


def test_a_source_that_looks_ahead_is_not_held_against_pieces(cli, port):
    code = """
    def inputs(): return {"x": np.random.default_rng(0).standard_normal((2, 5, 4)).astype("float32")}
    def model(): return lambda x: x - x.mean(1, keepdims=True)
    def start_sequence(model): return model
    """
    run = cli("compare", port(code, "m.py"), "m.py")
    assert run.status == 0
    assert "the source looks ahead" in run.text


LLAMA = """
import numpy as np, torch, transformers

def built(**settings):
    torch.manual_seed(0)
    sizes = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=2)
    sizes |= dict(num_attention_heads=2, num_key_value_heads=1)
    config = transformers.MistralConfig(vocab_size=100, initializer_range=0.2, **sizes, **settings)
    return transformers.MistralForCausalLM(config).eval()

def model(): return built(sliding_window=10)
def right(): return model()
def restart(): return labelled("restart")
def no_window(): return labelled("no_window")
def narrower(): return labelled("narrower")

def labelled(bug):
    net = model()
    net.bug = bug
    return net

def start_sequence(net):
    bug, cache = getattr(net, "bug", ""), transformers.DynamicCache()
    net = built(sliding_window={"no_window": None, "narrower": 9}.get(bug, 10))
    def step(input_ids):
        positions = torch.arange(input_ids.shape[1])[None] if bug == "restart" else None
        mask = torch.ones(len(input_ids), cache.get_seq_length() + input_ids.shape[1])
        return net(input_ids, mask, positions, cache, use_cache=True).logits
    return step
"""


@pytest.mark.frameworks
def test_a_transformers_model_is_right_with_its_cache_and_a_ports_bugs_are_named(cli, port):
    file = port(LLAMA.replace("def start_sequence", "def unused"), "source.py")
    assert cli("compare", file).result("model/long-in-pieces/float32")["status"] == "pass"
    port(LLAMA, "m.py")
    run = cli("compare", file, *(f"m.py:{name}" for name in ("right", "restart", "no_window", "narrower")))
    failed = first_failures(run)
    assert {name: result["cause"] for name, result in failed.items()} == {
        "restart": "positions-restart",
        "no_window": "window-ignored",
        "narrower": "window-one-too-narrow",
    }
    assert failed["no_window"]["culprit"]["layer"] == "model.layers.0.self_attn"
    assert len({result["cause"] for result in run.results if result["backend"] == "m:no_window"} - {None}) == 1
    assert "the first wrong position is 10" in failed["no_window"]["message"]


@pytest.mark.frameworks
def test_a_window_that_only_the_cache_has_and_a_mask_that_ignores_the_cache_are_named(cli, port):
    ports = """
def model(): return built(sliding_window=None)
def windowed(): return labelled("windowed")
def top_left(): return labelled("top_left")

def start_sequence(net):
    bug, cache = getattr(net, "bug", ""), transformers.DynamicCache()
    def step(input_ids):
        held, size = cache.get_seq_length(), input_ids.shape[1]
        keys, queries = torch.arange(held + size), torch.arange(size)[:, None] + held
        visible = keys <= queries - (held if bug == "top_left" and size > 1 else 0)
        visible &= keys > queries - (16 if bug == "windowed" else 10**6)
        return net(input_ids, visible[None, None], None, cache, use_cache=True).logits
    return step
"""
    run = cli("compare", port(LLAMA + ports, "m.py"), "m.py:windowed", "m.py:top_left")
    causes = {name: result["cause"] for name, result in first_failures(run).items()}
    assert causes == {"windowed": "window-added", "top_left": "mask-aligned-top-left"}


@pytest.mark.frameworks
def test_a_long_sequence_computes_only_the_logits_that_are_compared_and_a_far_window_is_listed(cli, port):
    code = """
def model():
    net = built(sliding_window=20_000)
    net.resize_token_embeddings(30_000, mean_resizing=False)
    net.lm_head.register_forward_hook(lambda _, x, y: print(y.shape[1], file=open("rows.txt", "a")))
    return net
del start_sequence
"""
    run = cli("compare", port(LLAMA + code, "m.py"))
    assert run.result("model/long-in-pieces/float32")["status"] == "pass"
    assert max(map(int, (run.folder.parent / "rows.txt").read_text().split())) < 300
    assert "more than 20,000 positions" in run.text


@pytest.mark.frameworks
def test_an_encoder_decoder_gets_only_its_decoders_inputs_in_pieces(cli, port):
    code = """
    import torch, transformers
    def model():
        torch.manual_seed(0)
        config = transformers.T5Config(vocab_size=50, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
        return transformers.T5ForConditionalGeneration(config).eval()
    """
    run = cli("compare", port(code, "m.py"))
    assert run.status == 0
    assert run.result("model/in-chunks/float32")["coverage"]["outputs"] == ["logits"]


EXPORT = """
import numpy as np, onnx, torch, transformers
from source import built

class Step(torch.nn.Module):
    def __init__(self, restart):
        super().__init__()
        self.net, self.restart = built(sliding_window=None, attn_implementation="eager"), restart

    def forward(self, input_ids, attention_mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(2):
            cache.update(*past[2 * layer : 2 * layer + 2], layer)
        own = torch.arange(input_ids.shape[1])
        positions = own + past[0].shape[2]
        visible = (torch.arange(attention_mask.shape[1]) <= positions[:, None]) & attention_mask[:, None, None].bool()
        used = own if self.restart else positions
        result = self.net(input_ids, torch.where(visible, 0.0, -1e30), used[None], cache)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

built(sliding_window=None).save_pretrained("saved")
parts = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]
names = ["input_ids", "attention_mask", *(f"past_key_values.{part}" for part in parts)]
axes = {name: {0: "batch", 2 if "past" in name else 1: name} for name in names}
example = torch.ones(2, 3, dtype=int), torch.ones(2, 8, dtype=int), *torch.randn(4, 2, 1, 5, 16)
outputs = ["logits", *(f"present.{part}" for part in parts)]
for name in ("right", "restart"):
    options = dict(input_names=names, output_names=outputs, dynamic_axes=axes, dynamo=False)
    torch.onnx.export(Step(name == "restart").eval(), example, f"{name}.onnx", **options)

def merged(name):
    # As optimum joins them: one graph for the first piece, which ignores its past, and one for the others.
    first, later = (onnx.load(f"{own}.onnx") for own in ("right", name))
    given, cuts = list(later.graph.input), []
    for past in names[2:]:
        cuts.append(onnx.helper.make_node("Slice", [past, "zero", "zero", "two"], [f"no {past}"]))
    for node in first.graph.node:
        node.input[:] = [f"no {own}" if own in names[2:] else own for own in node.input]
    branches = {}
    for key, graph, nodes in (("else_branch", first.graph, cuts), ("then_branch", later.graph, [])):
        branches[key] = onnx.helper.make_graph([*nodes, *graph.node], key, [], graph.output, graph.initializer)
    choice = onnx.helper.make_node("If", ["use_cache_branch"], [f"{own} " for own in outputs], **branches)
    ends = [onnx.helper.make_node("Identity", [f"{own} "], [own]) for own in outputs]
    flag = onnx.helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    numbers = [onnx.numpy_helper.from_array(np.array([number]), own) for own, number in (("zero", 0), ("two", 2))]
    later.graph.CopyFrom(onnx.helper.make_graph([choice, *ends], "merged", [*given, flag], later.graph.output, numbers))
    onnx.save(later, f"merged-{name}.onnx")

merged("right"), merged("restart")
np.savez("filled.npz", **dict(zip(names, example)))
"""


@pytest.mark.frameworks
def test_an_onnx_decoder_is_driven_through_its_past_and_a_filled_cache_is_refused(cli, port, script):
    port(LLAMA, "source.py")
    script("torch", EXPORT)
    run = cli("compare", "saved", "right.onnx", "restart.onnx", "merged-right.onnx", "merged-restart.onnx")
    causes = {name: result["cause"] for name, result in first_failures(run).items()}
    assert causes == dict.fromkeys(["restart", "merged-restart"], "positions-restart")
    greedy = [own for own in run.report["model"]["outcomes"] if "prompt-then-tokens" in own["case"]]
    divergences = {own["backend"]: own["outputs"][0]["kl_divergence"] for own in greedy}
    assert divergences["right"] < 1e-8 < 1e-3 < divergences["restart"]
    refused = cli("compare", "saved", "right.onnx", "--inputs", "filled.npz")
    assert refused.status == 2
    assert "hold a filled cache" in refused.stderr


TOKENIZERS = """
import json, pathlib, tokenizers, torch, transformers
from tokenizers import models, pre_tokenizers, processors, trainers

def save(name, digits=True, adds_bos=True, eos="</s>", template="{% for m in messages %}[{{ m.content }}]{% endfor %}"):
    own = tokenizers.Tokenizer(models.BPE())
    own.pre_tokenizer = pre_tokenizers.ByteLevel()
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    own.train_from_iterator(["1984"], trainers.BpeTrainer(special_tokens=["<s>", "</s>"], initial_alphabet=alphabet))
    if digits:
        own.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    else:
        own.pre_tokenizer = pre_tokenizers.ByteLevel(False)
    own.post_processor = processors.TemplateProcessing("<s> $A" if adds_bos else "$A", special_tokens=[("<s>", 0)])
    settings = dict(bos_token="<s>", eos_token=eos, additional_special_tokens=["</s>"], chat_template=template)
    transformers.PreTrainedTokenizerFast(tokenizer_object=own, **settings).save_pretrained(name)
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=300, n_embd=8, n_layer=1, n_head=1, n_positions=32, eos_token_id=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(name)

save("source"), save("right"), save("digits", digits=False), save("bos", adds_bos=False), save("eos", eos="<s>")
save("template", template="{% for m in messages %}[{{ m.content | trim }}]{% endfor %}")
"""


@pytest.mark.frameworks
def test_each_difference_between_two_tokenizers_is_named(cli, script):
    script("torch", TOKENIZERS)
    run = cli("compare", "source", "right", "digits", "bos", "eos", "template")
    failed = first_failures(run)
    assert {name: result["cause"] for name, result in failed.items()} == {
        "digits": "tokens-differ",
        "bos": "bos-in-text",
        "eos": "wrong-eos",
        "template": "wrong-chat-template",
    }
    assert "1984', and the source's is" in failed["digits"]["message"]
    assert "bos-in-text" in cli("explain", run.folder, "model/tokens/float32", "-b", "bos").text


def test_a_files_own_tokenizer_is_compared(cli, port):
    code = """
    def inputs(): return {"x": np.ones((2, 3), "float32") / 3}
    def model(): return lambda x: x * 2
    def token_ids(text): return list(text.encode())
    """
    run = cli("compare", port(code, "a.py"), port(code.replace("text.encode", "text.strip().encode"), "b.py"))
    assert [(r["case"], r["cause"]) for r in run.results if r["status"] != "pass"] == [
        ("model/tokens/float32", "tokens-differ")
    ]


@pytest.mark.frameworks
def test_a_model_without_attention_gets_only_the_mask_of_each_piece(cli, port):
    code = """
import torch, transformers
def model():
    torch.manual_seed(0)
    config = transformers.MambaConfig(vocab_size=100, hidden_size=16, state_size=4, num_hidden_layers=1)
    return transformers.MambaForCausalLM(config).eval()
"""
    run = cli("compare", port(code, "m.py"))
    # In chunks it is really wrong: transformers' scan over several tokens starts without the cached state.
    for name in ("second-sequence", "prompt-then-tokens", "left-padded-in-pieces"):
        assert run.result(f"model/{name}/float32")["status"] == "pass"
