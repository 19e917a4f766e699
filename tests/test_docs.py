"""The manual's code blocks run, its names and links hold, and its generated list is current.

manual.py says how a block is run. To renew the outputs that the pages show: UPDATE_DOCS=1 pytest tests/test_docs.py
"""

import ast
import dataclasses
import json
import re
import runpy
import shlex
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import typer

import tensorparity
import tensorparity.testing
import tensorparity_specs
from tensorparity._cli import app
from tensorparity._execution.planning import config
from tensorparity._subjects.process.remote.models import contract
from tensorparity_core import array_files
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.expected import Expectation
from tensorparity_reports.results.model import Finding
from tensorparity_specs import Case, Draw, Mistake, Output, Spec
from tensorparity_specs._catalog.bert import bert, bert_tokenize

manual = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("manual.py"))))
ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = {page.name: page for page in [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]}
CLI = typer.main.get_command(app)

# By page and beginning, the commands and blocks that another test runs, since they cost too much to run twice.
GGUF = "plugins/test_llamacpp.py::test_an_honest_file_of_a_real_model_is_right_at_every_step_and_says_what_it_costs"
BUNDLE = "test_packaging.py::test_a_bundle_is_small_and_runs_in_a_python_that_has_only_a_framework"
RECIPE = "models/test_overflow.py::test_the_modules_that_are_named_mend_it_by_the_recipe_in_the_docs"
ELSEWHERE = {
    ("README.md", "tensorparity compare my-fine-tune/"): GGUF,
    ("gguf.md", "tensorparity compare my-fine-tune/"): GGUF,
    ("gpu.md", "make bundle"): BUNDLE,
    ("gpu.md", "python3 tensorparity-bundle run"): BUNDLE,
    ("float16.md", "import torch"): RECIPE,
    ("ci.md", "pip install"): "test_packaging.py::test_the_wheel_runs",
    ("reports.md", "tensorparity merge"): "reports/test_merge.py::test_shards_give_the_report_of_one_run",
    ("reports.md", "tensorparity diff"): "reports/test_diff.py::test_two_backends_of_one_run_as_markdown_and_html",
    ("reports.md", "report.html#"): "reports/test_page.py::test_a_copied_link_opens_the_same_view",
}
# These take from minutes to hours, or are what runs the tests. So they are only checked against what they name.
UNRUN = r"(make|python benchmarks/\w+\.py)( .*)?"


def is_elsewhere(page, text):
    is_listed = any(name == page.name and text.startswith(start) for name, start in ELSEWHERE)
    return is_listed or bool(re.fullmatch(UNRUN, text))


def shown_commands():
    return [command for page in PAGES.values() for block in manual.blocks(page) for command in block.commands]


def inline_code(page):
    return re.findall(r"`([^`]+)`", manual.prose(page))


@pytest.fixture
def reader(cli, tmp_path):
    return manual.Reader(tmp_path, cli, is_elsewhere)


@pytest.fixture
def with_torch(reader, zoo, tmp_path):
    """Makes `python` and `pytest` those of a user who has torch, ONNX and tensorparity."""
    (folder := tmp_path / "bin").mkdir()
    (onnx,) = Path(zoo.python_of("onnxruntime")).parents[1].glob("lib/*/site-packages")
    sites = str(onnx), sysconfig.get_path("purelib")
    (folder / "sitecustomize.py").write_text(f"import site\nfor folder in {sites}: site.addsitedir(folder)")
    for name, arguments in {"python": [], "pytest": ["-m", "pytest"]}.items():
        words = "env", f"PYTHONPATH={folder}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", zoo.python_of("torch"), *arguments
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (folder / name).chmod(0o755)
    reader.path.insert(0, folder)


@pytest.fixture
def tanh_port(reader, tmp_path):
    (tmp_path / "my_port.py").write_text(manual.blocks(PAGES["judging.md"])[0].text)


@pytest.fixture
def step_summary(monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))


@pytest.fixture
def small_model(port):
    inputs = "def inputs(): return {'x': np.random.default_rng(0).standard_normal((4, 16), 'float32')}"
    port(f"def model(): return lambda x: np.tanh(x)\n{inputs}", "model.py")


@pytest.fixture
def acme_plugin(reader, install, tmp_path):
    reader.variables = install()
    (tmp_path / "acme_plugin").symlink_to(tmp_path / "site" / "acme_plugin")
    (tmp_path / "gain.acme").write_text("1.5")


@pytest.fixture
def clone(reader):
    reader.variables = {"TENSORPARITY": str(ROOT), "PIP_COMPILE": "0"}


@pytest.fixture
def own_data(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"x": (4, 16), "weight": 16, "bias": 16}
    np.savez(tmp_path / "norm.npz", **{name: rng.standard_normal(shape, "float32") for name, shape in shapes.items()})
    (folder := tmp_path / "my-bert").mkdir()
    vocabulary = ["[PAD]", *bert_tokenize.TOKENS]
    weights = bert.inputs(Draw(rng, "float32"), length=37, vocabulary=len(vocabulary))["weights"]
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 16}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes}))


OVERFLOWING = """
import numpy as np, onnx, onnx.parser
from onnxruntime.transformers.onnx_model import OnnxModel

rng = np.random.default_rng(0)
np.savez("real.npz", x=rng.standard_normal((8, 32), "float32"))
model = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]> norm (float[8, 32] x) => (float[8, 32] y) {
    hidden = MatMul(x, a)  squares = Mul(hidden, hidden)  variance = ReduceMean<axes = [-1]>(squares)
    spread = Sqrt(variance)  y = Div(hidden, spread)
}''')
model.graph.initializer.append(onnx.numpy_helper.from_array(50 * rng.standard_normal((32, 32), "float32"), "a"))
for node in model.graph.node:
    node.name = node.output[0]
onnx.save(model, "model.onnx")
(graph := OnnxModel(model)).convert_float_to_float16()
onnx.save(graph.model, "model16.onnx")
"""


@pytest.fixture
def overflowing_graph(reader, with_torch):
    reader.run(manual.Command(shlex.join(["python", "-c", OVERFLOWING]), []))


# The fixtures that give a page the files and programs which it takes the reader to have.
STAND_INS = {
    "ci.md": ["tanh_port", "step_summary"],
    "comparing.md": ["small_model"],
    "findings.md": ["tanh_port"],
    "float16.md": ["overflowing_graph"],
    "kernels.md": ["with_torch"],
    "model-loaders.md": ["acme_plugin"],
    "own-inputs.md": ["own_data"],
    "plugin-guide.md": ["clone"],
    "writing-specs.md": ["acme_plugin"],
}
WITH_FRAMEWORKS = {"commands.md", "float16.md", "kernels.md", "modes.md", "plugin-guide.md"}
WITH_OWN_TESTS = {"README.md", "export-example.md", "judging.md"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.frameworks] * (name in WITH_FRAMEWORKS))
        for name, page in PAGES.items()
        if manual.blocks(page) and name not in WITH_OWN_TESTS
    ],
)
def test_every_block_of_a_page_runs(reader, request, name):
    for fixture in STAND_INS.get(name, []):
        request.getfixturevalue(fixture)
    reader.follow(PAGES[name])


@pytest.mark.frameworks
@pytest.mark.usefixtures("with_torch")
def test_the_export_example_and_the_readme_that_quotes_it_run(reader, tmp_path):
    reader.follow(PAGES["export-example.md"])
    (explained,) = [output for command, output in reader.outputs.items() if " explain " in command]
    python, repro = explained.splitlines()[-1].split()
    assert subprocess.run([python, repro], cwd=tmp_path).returncode == 1
    (tmp_path / repro).write_text((tmp_path / repro).read_text().replace("), 15)", "), 12)"))
    assert subprocess.run([python, repro], cwd=tmp_path).returncode == 0
    reader.follow(README)


def test_the_worked_example_runs_and_has_the_real_numbers(reader, read_folder, tmp_path):
    reader.follow(PAGES["judging.md"])
    run, page = read_folder(tmp_path / "tensorparity-report", 1), PAGES["judging.md"].read_text()
    (result,), store = run.results, ArrayStore(run.folder)
    expected = store.read(result["expected"], Expectation.loads).outputs["output"]
    actual = store.read(result["outputs"], array_files.values)["output"]
    rows = [
        [float(cell.replace(",", "")) for cell in row.split("|")]
        for row in re.findall(r"^\| (-?\d.*) \|$", page, re.M)[:4]
    ]
    real = [expected.value, actual, expected.noise, expected.deviation(actual)]
    np.testing.assert_allclose(np.transpose(rows)[1:], real, rtol=0.01)
    stated = re.search(r"larger of the two, ([\d,]+)", " ".join(page.split()))[1]
    assert float(stated.replace(",", "")) == pytest.approx(result["error_ratio"], rel=0.01)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("```text\nPASSED\n```", "Nothing runs"),
        ("```python\n# idle.py\n```\n\n```sh\ntrue\n```", "uses idle.py"),
        ("    false", "exits with 1"),
        ("```console\n$ echo today\nyesterday\n```", "shows 'yesterday'"),
    ],
)
def test_a_block_that_is_not_run_or_not_true_fails(reader, tmp_path, monkeypatch, block, complaint):
    monkeypatch.delenv("UPDATE_DOCS", raising=False)
    (page := tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(page)


def test_shown_output_can_be_renewed(reader, tmp_path, monkeypatch):
    monkeypatch.setenv("UPDATE_DOCS", "1")
    (page := tmp_path / "page.md").write_text("```console\n$ echo 12 cases; echo done\n11 cases\n```\n")
    reader.follow(page)
    assert page.read_text() == "```console\n$ echo 12 cases; echo done\n12 cases\n```\n"


def test_the_tests_that_run_a_block_for_the_manual_exist():
    for test in ELSEWHERE.values():
        file, name = test.split("::")
        assert f"def {name}(" in (ROOT / "tests" / file).read_text(), test


def test_every_command_parses():
    for program, *words in (command.words for command in shown_commands()):
        if program == "tensorparity":
            CLI.commands[words[0]].make_context(words[0], words[1:])
        elif program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
        elif program == "python" and words[0].startswith("benchmarks/"):
            known = "".join(file.read_text() for file in [ROOT / words[0], *(ROOT / "tests").glob("models/*/*.toml")])
            subject = words[1] if words[1:] and not words[1].startswith("-") else ""
            assert subject in known, words


def flags(command):
    own = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    return own.union({"--help"}, *map(flags, getattr(command, "commands", {}).values()))


def test_the_commands_and_flags_in_the_prose_exist():
    for name, page in PAGES.items():
        for words in map(str.split, inline_code(page)):
            if words[0] == "tensorparity" and words[1:]:
                command, words = CLI.commands.get(words[1], CLI), words[1 + (words[1] in CLI.commands) :]
                assert command is not CLI or words[0] in flags(CLI), (name, words)
            elif re.match(r"--?[a-z]", words[0]) and words[0] != "-inf":
                command = CLI
            else:
                continue
            assert {word for word in words if re.fullmatch(r"--?[a-z-]+", word)} <= flags(command), (name, words)


def fields(*kinds):
    return [field.name for kind in kinds for field in dataclasses.fields(kind)]


PUBLIC = {
    "commands.md": list(CLI.commands),
    "configuration.md": [*config._DEFAULTS, *config.NamedBackend.__struct_fields__],
    "findings.md": Finding.__struct_fields__,
    "model-loaders.md": [*contract.names(contract.LoadedModel), *contract.names(contract.LoaderModule)],
    "writing-specs.md": [*tensorparity_specs.__all__, *fields(Spec, Case, Output, Mistake)],
    "*.md": [*tensorparity.__all__, *tensorparity.testing.__all__],
}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_can_be_found(name):
    pages = list((ROOT / "docs").glob(name))
    code = [text for page in pages for text in (*inline_code(page), *(block.text for block in manual.blocks(page)))]
    assert set(PUBLIC[name]) - set(re.findall(r"[\w-]+", " ".join(code))) == set()


@pytest.mark.parametrize("kind", [Spec, Case, Output, Mistake], ids=lambda kind: kind.__name__)
def test_the_docstrings_that_the_manual_points_to_have_every_field(kind):
    assert re.findall(r"^ {4,8}(\w+): ", kind.__doc__, re.MULTILINE) == fields(kind)


def test_the_manual_stays_short():
    generated = {"known-findings.md", "conventions.md"}
    words = {name: len(PAGES[name].read_text().split()) for name in PAGES.keys() - generated - {"CHANGELOG.md"}}
    assert sum(words.values()) <= 29_800, words


def test_the_list_of_findings_is_current():
    generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    page = generate["findings_page"]()
    assert (ROOT / "docs" / "known-findings.md").read_text() == page, "run docs/generate.py"
    assert f"[{page.count('## ')} recorded findings]" in README.read_text()


def test_the_files_that_the_development_page_follows_exist():
    files = [
        str(path)
        for root in ("runner", "specs", "reports", "plugins", "tests", "docs")
        for path in (ROOT / root).rglob("*.py")
    ]
    for name in re.findall(r"`([\w/]+\.py)`", PAGES["development.md"].read_text()):
        assert any(file.endswith(f"/{name}") for file in files), name


def test_relative_links_lead_somewhere():
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name}: {target}"
            headings = re.findall(r"^#+ (.*)", manual.prose(file), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], page.name


def sources():
    return [file for root in ("runner", "specs", "reports", "plugins") for file in (ROOT / root).rglob("*.py")]


def test_the_pages_that_comments_cite_exist():
    for file in sources():
        assert set(re.findall(r"docs/([\w-]+\.md)", file.read_text())) <= PAGES.keys(), file


def test_no_message_cites_a_page_that_an_installed_user_lacks():
    for file in sources():
        tree = ast.parse(file.read_text())
        docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [str(n.value) for n in ast.walk(tree) if isinstance(n, ast.Constant) and id(n) not in docstrings]
        assert not [text for text in texts if re.search(r"docs/[\w-]+\.md", text)], file
