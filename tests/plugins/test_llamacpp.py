"""GGUF files on the real llama.cpp, written by the zoo's converter."""

import runpy
import shutil
from pathlib import Path

import pytest

import tensorparity

ZOO = runpy.run_path(str(Path(__file__).parents[1] / "models" / "zoo" / "keeper.py"))
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIRST = "model/inputs/float32"


@pytest.fixture
def convert(tmp_path):
    """Writes files into the test's folder. Each is given as its format and its bugs."""

    def write(source, /, **files):
        words = [f"{name}={how}" for name, how in files.items()]
        ZOO["run"]("llamacpp", ZOO["FOLDER"] / "to_gguf.py", source, *words, cwd=tmp_path)
        return [next(iter(sorted(tmp_path.glob(f"{name}-0*"))), tmp_path / f"{name}.gguf") for name in files]

    return write


@pytest.fixture
def smollm2(hub_model):
    return hub_model(SMOLLM2, "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def failures(report):
    """By target, the causes of its results that do not pass."""
    found = {backend.name: set() for backend in report.backends}
    for result in (result for result in report.results if result.status != "pass"):
        found[result.backend].add(result.cause or result.status)
    return found


@pytest.mark.slow
def test_an_honest_file_of_a_real_model_is_right_at_every_step_and_says_what_it_costs(cli, convert, smollm2):
    run = cli("compare", SMOLLM2, *convert(smollm2, q4="Q4_0"))
    assert {(result["status"], result.get("cause")) for result in run.results} == {
        ("pass", None),
        ("mismatch", "quantised"),
    }
    assert all("every step and every weight is right" in r["message"] for r in run.results if r["status"] != "pass")
    assert {"model/tokens/float32", "model/long-in-pieces/float32"} < {result["case"] for result in run.results}
    assert "KL divergence" in run.text
    assert "first wrong" not in run.text


@pytest.mark.usefixtures("first_inputs_only")
@pytest.mark.slow
def test_each_bug_in_a_real_models_file_is_named(convert, smollm2):
    bugs = {"epsilon": "epsilon,bos", "base": "base,eos", "gain": "gain,template", "k": "unpermuted-k,pre-tokenizer"}
    files = convert(smollm2, **{name: f"Q4_0,{how}" for name, how in bugs.items()})
    report = tensorparity.compare(SMOLLM2, *files, min_snr=-10, search_time=300)
    assert failures(report) == {
        "epsilon": {"epsilon", "wrong-bos"},
        "base": {"rope-base", "wrong-eos"},
        "gain": {"weight-scale", "wrong-chat-template"},
        "k": {"permuted-weight", "tokens-differ"},
    }
    layers = {result.backend: result.culprit.layer for result in report.results if result.case == FIRST}
    assert (layers["epsilon"], layers["gain"]) == ("model.layers.0.input_layernorm", "model.layers.1.mlp.down_proj")
    assert any("layer_norm_rms_epsilon = 1e-6" in note for note in report.model.notes)


@pytest.mark.usefixtures("first_inputs_only")
@pytest.mark.slow
def test_every_format_passes(convert, tiny):
    formats = "F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"
    files = convert(tiny / "qwen2", **{name: name for name in formats}, a="Q4_K,weighted", b="Q5_0,weighted")
    report = tensorparity.compare(str(tiny / "qwen2"), *files, min_snr=0)
    assert not any(failures(report).values())
    tokens = next(result for result in report.results if "/tokens/" in result.case)
    assert ["accent" in gap.reason for gap in tokens.coverage.gaps] == [True]


def test_parts_a_separate_head_and_texts_of_unequal_length_pass(cli, convert, tiny):
    files = convert(tiny / "llama", parts="Q8_0,split", head="Q4_0,with-head", half="F16")
    run = cli("compare", tiny / "llama", *files, "--min-snr", 5, "--text", "The ferry", "--text", "leaves at 89, and")
    assert run.status == 0
    assert "its runtime never sees padding" in run.text


@pytest.mark.slow
def test_a_gelu_that_ggml_looks_up_is_no_alarm_and_hides_no_epsilon(convert, tiny):
    files = convert(tiny / "gpt2", right="Q8_0", wrong="Q8_0,epsilon")
    assert failures(tensorparity.compare(str(tiny / "gpt2"), *files, min_snr=5)) == {
        "right": set(),
        "wrong": {"epsilon"},
    }


@pytest.mark.usefixtures("first_inputs_only")
@pytest.mark.slow
def test_bugs_in_the_weights_and_the_tokenizer_are_named_in_any_format(convert, tiny):
    bugs = {
        "adapter": ("Q4_0,adapter", "weights-differ"),
        "stranger": ("Q4_0,stranger", "weight-not-loaded"),
        "q": ("Q8_0,unpermuted-q", "permuted-weight"),
        "gain": ("F16,gain", "weight-scale"),
        "base": ("BF16,base", "rope-base"),
        "added": ("F32,added-bos", "bos-in-text"),
        "merged": ("BF16,adapter", "weights-differ"),
        "split": ("F16,NORMAL", "tokens-differ"),
        "hidden": ("F16,CONTROL", "token-hidden"),
        "eot": ("F16,eot", "wrong-eos"),
        "tools": ("F16,tools", "wrong-chat-template"),
        "unsafe": ("F16,unsafe-template", "wrong-chat-template"),
    }
    files = convert(tiny / "llama", **{name: how for name, (how, _) in bugs.items()})
    report = tensorparity.compare(str(tiny / "llama"), *files, min_snr=-10)
    assert failures(report) == {name: {cause} for name, (_, cause) in bugs.items()}
    assert not any("object" in result.message for result in report.results)


@pytest.mark.slow
def test_a_format_whose_steps_are_not_known_is_no_pass(convert, tiny, first_inputs_only):
    report = tensorparity.compare(str(tiny / "llama"), *convert(tiny / "llama", new="MXFP4"), min_snr=-10)
    assert failures(report) == {"new": {"inconclusive"}}


@pytest.mark.slow
def test_one_file_can_be_the_source_of_another(cli, convert, tiny):
    run = cli("compare", *convert(tiny / "llama", source="F16", right="Q8_0", wrong="Q8_0,adapter"), "--min-snr", 5)
    assert {result["backend"] for result in run.results if result["status"] != "pass"} == {"wrong"}


@pytest.mark.slow
def test_bad_files_are_refused_with_their_cause_and_an_abort_is_a_result(cli, convert, tiny, tmp_path):
    source, good, parts, novel, aborting = convert(
        tiny / "qwen2", source="F32", good="Q8_0", parts="F16,split", novel="F16,architecture", aborting="F16,abort"
    )
    assert cli("compare", source, aborting).statuses["crash"]
    before = (tmp_path / "tensorparity-report" / "report.json").read_bytes()

    (tmp_path / "cut.gguf").write_bytes(good.read_bytes()[:-1000])
    (tmp_path / "head.gguf").write_bytes(good.read_bytes()[:2000])
    (tmp_path / "page.gguf").write_text("<html>Not found</html>")
    shutil.copy(parts, tmp_path / "renamed.gguf")
    next(tmp_path.glob("parts-00002-*")).unlink()
    for file, words in {
        "cut.gguf": "truncated",
        "head.gguf": "truncated",
        "page.gguf": "is no GGUF file",
        parts: "-00002-of-00003.gguf is missing",
        "renamed.gguf": "is one of 3 parts",
        novel: "unknown model architecture: 'novel'",
        convert(tiny / "gpt2", small="F16")[0]: "is another model",
        convert(tiny / "other", other="Q8_0")[0]: "few of that one's weights",
    }.items():
        run = cli("compare", source, file)
        assert (run.status, words in run.text, "Traceback" in run.text) == (2, True, False), run.text
    assert (tmp_path / "tensorparity-report" / "report.json").read_bytes() == before


@pytest.fixture
def in_bfloat16(tiny, tmp_path, monkeypatch):
    """The tiny Llama, which counts as too large to hold in float32."""
    folder = shutil.copytree(tiny / "llama", tmp_path / "llama")
    save = (
        "import transformers as t; t.AutoModelForCausalLM.from_pretrained('.', dtype='bfloat16').save_pretrained('.')"
    )
    ZOO["run"]("torch", "-c", save, cwd=folder)
    monkeypatch.setenv("TENSORPARITY_HELD_MB", "0")
    return folder


@pytest.mark.slow
@pytest.mark.usefixtures("first_inputs_only")
def test_weights_that_are_widened_as_they_are_read_give_the_same_verdicts(convert, in_bfloat16):
    bugs = {
        "honest": ("Q4_0", set()),
        "head": ("Q4_0,with-head", set()),
        "half": ("F16", set()),
        "base": ("Q4_0,base", {"rope-base"}),
        "k": ("Q8_0,unpermuted-k", {"permuted-weight"}),
        "gain": ("BF16,gain", {"weight-scale"}),
        "adapter": ("Q4_0,adapter", {"weights-differ"}),
    }
    files = convert(in_bfloat16, **{name: how for name, (how, _) in bugs.items()})
    before = (in_bfloat16 / "model.safetensors").read_bytes()
    report = tensorparity.compare(str(in_bfloat16), *files, min_snr=-10)
    assert failures(report) == {name: causes for name, (_, causes) in bugs.items()}
    assert (in_bfloat16 / "model.safetensors").read_bytes() == before


@pytest.mark.slow
@pytest.mark.usefixtures("first_inputs_only")
def test_such_a_source_computes_as_one_in_float32_and_can_be_converted(in_bfloat16, tmp_path):
    load = f"transformers.AutoModelForCausalLM.from_pretrained({str(in_bfloat16)!r}, dtype='float32')"
    (tmp_path / "held.py").write_text(f"import transformers\ndef model():\n    return {load}\n")
    report = tensorparity.compare(in_bfloat16, tmp_path / "held.py", in_bfloat16, dtypes=["float32", "bfloat16"])
    assert [result.status for result in report.results if "/inputs/" in result.case] == ["pass"] * 4


@pytest.mark.slow
def test_such_a_file_passes_on_all_cases(convert, in_bfloat16):
    report = tensorparity.compare(str(in_bfloat16), *convert(in_bfloat16, half="BF16"))
    assert {(result.status, result.message) for result in report.results} == {("pass", "")}
