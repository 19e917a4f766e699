"""The loaders for torch and transformers, against what those libraries do themselves."""

from pathlib import Path

import pytest

PRELUDE = f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[2] / "plugins")!r})
        import numpy as np, torch
        from torch import nn
        from tensorparity_torch.models.modules import Module
"""


@pytest.mark.frameworks
def test_conversion_and_changed_inputs(script):
    code = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = nn.Linear(4, 4)
                self.register_buffer("frequencies", torch.rand(4), persistent=False)
                self.register_buffer("positions", torch.rand(2, 4), persistent=False)
                self.register_buffer("turns", torch.rand(4, dtype=torch.complex64))

            def forward(self, x, y):
                return self.linear(x + self.positions + y.mul_(2)) * self.frequencies * self.turns.imag

        model = Module(Net(), "cpu")
        model.convert("bfloat16")
        model({"x": np.full((2, 4), np.nan, "float32"), "y": np.ones((2, 4), "float32")})
        assert model.changed == ["y"]
        assert [b.dtype for b in model.module.buffers()] == [torch.float32, torch.bfloat16, torch.complex64]
    """
    script("torch", PRELUDE + code)


@pytest.mark.frameworks
def test_each_compiled_call_has_its_own_evidence(script):
    code = """
        class Net(nn.Module):
            def forward(self, x):
                return torch.compiler.disable(torch.sin)(x + 1) if x.ndim == 11 else x + 1

        def doubt(axes):
            model({"x": np.ones((1,) * axes, "float32")})
            return model.doubt

        compile = torch.compile
        torch.compile = lambda module: compile(module, backend="aot_eager")  # Inductor takes seconds for each shape
        model = Module(Net(), "cpu")
        model.compile(True)
        assert [doubt(axes) for axes in range(1, 11)] == [""] * 10
        assert "ran eagerly" in doubt(11) and not doubt(1)
        torch._dynamo.config.cache_size_limit = 1
        assert "ran eagerly" in doubt(12)
    """
    script("torch", PRELUDE + code)


@pytest.mark.frameworks
def test_transformers_models_are_loaded_whole_or_refused(script):
    code = """
        import json, pathlib, transformers as t
        from tensorparity_torch.models.pretrained import load

        def refusal(action):
            try:
                action()
            except NotImplementedError as error:
                return str(error)
            return ""

        def dtypes(module):
            return {name: tensor.dtype for name, tensor in [*module.named_parameters(), *module.named_buffers()]}

        small = dict(vocab_size=16, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
        for name, module in {
            "llama": t.LlamaForCausalLM(t.LlamaConfig(**small)),
            "t5": t.T5ForConditionalGeneration(t.T5Config(vocab_size=16, d_model=8, d_ff=8, num_layers=1)),
            "bert": t.BertForSequenceClassification(t.BertConfig(**small)),
        }.items():
            module.save_pretrained(name)
            for dtype in ("float16", "bfloat16"):
                model = load(name, "cpu")
                model.convert(dtype)
                assert dtypes(model.module) == dtypes(type(module).from_pretrained(name, dtype=dtype)), (name, dtype)
            if name != "llama":
                assert "has no vocabulary" in refusal(lambda: model.encode([["a cat"]], [])), name

        pathlib.Path("bert/vocab.txt").write_text("[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\na\\ncat\\n")
        assert load("bert", "cpu").encode([["a cat"]], [])["input_ids"].tolist() == [[2, 5, 6, 3]]

        config = pathlib.Path("bert/config.json")
        saved = json.loads(config.read_text())
        for stated, words in [
            ({**saved, "architectures": ["BertForRanking"]}, "has no BertForRanking"),
            ({**saved, "architectures": None}, "classifier.bias, classifier.weight unchecked"),
            ({"model_type": "timm_wrapper", "architectures": ["TimmWrapperModel"]}, "needs another package"),
        ]:
            config.write_text(json.dumps(stated))
            assert words in refusal(lambda: load("bert", "cpu")), words
        config.write_text(json.dumps({**saved, "architectures": ["BertModel"]}))
        assert "does not use the saved classifier.bias" in load("bert", "cpu").notes[0]
    """
    script("torch", PRELUDE + code)


def test_an_exported_program_gets_only_the_sizes_that_it_declares(cli, port, script):
    code = """
        import torch
        def model(): torch.manual_seed(0); return torch.nn.Linear(8, 8)
        def inputs(): return {"input": np.random.default_rng(0).standard_normal((2, 6, 8), "float32")}
    """
    source = port(code)
    script(
        "torch",
        """
        import torch, my_port
        sizes = {0: torch.export.Dim("batch", max=40), 1: 2 * torch.export.Dim("half", max=20)}
        program = torch.export.export(my_port.model(), (torch.ones(2, 6, 8),), dynamic_shapes=[sizes])
        torch.export.save(program, "program.pt2")
        """,
    )
    run = cli("compare", source, "program.pt2")
    assert run.status == 0, run.text
    assert {"one-row", "large-batch", "other-length"} <= {result["case"].split("/")[1] for result in run.results}
