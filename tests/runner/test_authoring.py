"""doctor, new-plugin, the pytest items and the Python API."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tensorparity


@pytest.mark.parametrize(
    ("source", "status", "phrase"),
    [
        ("def equal(x, y): return x == y", 0, "a case passes in equal"),
        ("def equal(a, b): return a == b", 1, "Write: def equal(x, y)"),
        ("def equal(x, y): return x == y\ndef setup(): pass", 2, "setup()"),
        (
            "def equal(x, y): return x == y\ndef to_native(array): return array",
            1,
            "def to_native(array, dtype, device)",
        ),
        ("def layernorm(x, weight, bias, eps): pass", 1, "Did you mean layer_norm?"),
        ("def equal(x, y): return x != y", 1, "comparison-inverted"),
        ("def equal(x, y): __import__('os').abort()", 1, "SIGABRT"),
        ("def equal(x, y): return x == y\ndef devices(): return ['gpu']", 1, "Return a list of 'cpu' and 'cuda'"),
        ("import no_such_framework", 2, "no module 'no_such_framework'"),
    ],
)
def test_doctor_says_what_to_fix(cli, port, source, status, phrase):
    run = cli("doctor", "-b", port(source))
    assert run.status == status, run.text
    assert phrase in run.text


def test_doctor_downloads_nothing_unasked(cli, tmp_path):
    run = cli("doctor", env={"TENSORPARITY_CACHE": str(tmp_path / "cache")})
    assert run.status == 0
    assert "tensorparity doctor -b torch" in run.text
    assert not (tmp_path / "cache" / "envs").exists()


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("torch", "is taken"), ("core", "is taken"), ("my plugin", "cannot name"), ("full", "not empty")],
)
def test_new_plugin_refuses_what_would_do_harm(cli, port, name, phrase):
    port("", "tensorparity-full/mine.py")
    run = cli("new-plugin", name)
    assert run.status == 2
    assert phrase in run.text


@pytest.mark.parametrize("workers", [0, 2])
def test_the_cases_are_ordinary_pytest_items(port, tmp_path, workers):
    port(
        "def equal(x, y): return __import__('os').abort() if np.shape(x) == (67, 11) else np.isclose(x, y, 0, 0, True)"
    )
    (tmp_path / "test_it.py").write_text(
        "from tensorparity.testing import conformance\ntest_it = conformance('my_port.py')"
    )
    (tmp_path / "tensorparity-findings.toml").write_text(
        '[[finding]]\nid = "ours"\nreason = "Known."\nbackends = ["my_port"]\n'
        'cases = ["equal/many-rows/*"]\nstatuses = ["crash"]'
    )
    keyword = "[equal/neighbours/float32 or [equal/many-rows/float32 or [equal/non-finite/float32"
    keyword += " or gelu/matrix/float32"
    command = [sys.executable, "-m", "pytest", "-k", keyword, "-n", str(workers)]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.search(r"1 failed, 1 passed, 1 skipped, .*1 xfailed", output), output
    assert "test_it[equal/non-finite/float32]" in output
    assert "Cause: nan-equals-nan" in output


def test_the_api_returns_the_report_and_leaves_nothing(port, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    report = tensorparity.run(Path(port("def equal(x, y): return x != y")), "numpy", specs=["equal"], dtypes=["int32"])
    assert isinstance(report, tensorparity.Report)
    assert {result.backend for result in report.results if result.unexpected} == {"my_port"}
    assert tensorparity.exit_status(report) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["my_port.py"]
    assert capfd.readouterr() == ("", "")
    with pytest.raises(tensorparity.UsageError, match="Did you mean 'gelu'"):
        tensorparity.run("numpy", specs=["gleu"])


def test_the_documented_example_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    subprocess.run(
        [sys.executable, "-c", re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1]], cwd=tmp_path, check=True
    )
