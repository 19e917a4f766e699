"""Third-party packages: their backends, specs, findings and managed environments."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tensorparity._subjects.plugins import registry

PLUGIN = """
from pathlib import Path
from tensorparity import Backend, Build, Environment, hookimpl

@hookimpl
def tensorparity_backends():
    return [Backend("acme", "acme_plugin.backend", {declaration})]
"""
BACKEND = "def equal(x, y):\n    return x == y\n"


def test_a_package_adds_a_backend_and_a_spec(cli, install):
    spec = (
        (Path(__file__).parents[2] / "docs" / "writing-specs.md")
        .read_text()
        .partition("```python")[2]
        .partition("```")[0]
    )
    variables = install(plugin=PLUGIN.format(declaration="") + spec, backend="def cube(x): return x * x")
    run = cli("run", "-b", "acme", "-b", "numpy", "-k", "cube/wide/float32", "-j", 2, env=variables)
    assert [(r["backend"], r["status"], r["cause"]) for r in run.results] == [
        ("acme", "mismatch", "squared"),
        ("numpy", "unsupported", None),
    ]
    assert "2 of 2 mistakes are caught and named" in cli("selftest", "-s", "cube", env=variables).stdout


def test_broken_plugins_are_named_and_the_rest_run(cli, install):
    install("raising", plugin="raise RuntimeError('no licence')")
    install("misspelt", plugin=PLUGIN.format(declaration="").replace("_backends", "_backend"))
    variables = install("twin", plugin=PLUGIN.format(declaration="").replace('"acme"', '"numpy"'))
    run = cli("run", "-b", "numpy", "-s", "equal", env=variables)
    assert run.status == 0
    warnings = " ".join(run.report["warnings"])
    for phrase in ("'raising'", "no licence", "Did you mean 'tensorparity_backends'?", "a second 'numpy'"):
        assert phrase in warnings


def test_a_plugin_keeps_a_name_that_an_optional_built_in_backend_also_has(cli, install):
    variables = install(plugin=PLUGIN.format(declaration="").replace('"acme"', '"jax"'), backend=BACKEND)
    run = cli("run", "-b", "jax", "-s", "equal", "--no-install", env=variables)
    assert (run.status, run.report["warnings"], run.report["backends"][0]["origin"]) == (0, [], "current")


FINDING = """
    [[finding]]
    id = "acme-nan"
    reason = "NaN equals NaN."
    backends = ["acme"]
    versions = { acme = "1.0" }
    cases = ["equal/*"]
    statuses = ["mismatch"]
    cause = "nan-equals-nan"
"""


@pytest.mark.parametrize(
    ("comparison", "version", "status", "known", "other_version"),
    [
        ("(x == y) | (x != x)", "1.0", 0, True, False),
        ("(x == y) | (x != x)", "2.0", 0, True, True),
        ("x != y", "1.0", 1, False, False),
    ],
)
def test_a_finding_covers_its_own_defect_only(cli, install, comparison, version, status, known, other_version):
    variables = install(
        plugin=PLUGIN.format(declaration='findings=Path(__file__).with_name("findings.toml")'),
        backend=f"def equal(x, y): return {comparison}\ndef versions(): return {{'acme': '{version}'}}",
        findings=FINDING,
    )
    run = cli("run", "-b", "acme", "-s", "equal", env=variables)
    result = run.result("equal/non-finite/float32")
    assert (run.status, result["status"], result["known"]) == (status, "mismatch", known)
    assert result.get("other_version", False) == other_version


@pytest.fixture
def managed(install, tmp_path):
    """A backend whose framework is a wheel in a local folder, which pip's settings name. It lends the host's NumPy."""
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "acme-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("acme.py", "")
        wheel.writestr("acme.pth", str(Path(np.__file__).parents[1]))
        wheel.writestr("acme-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
        wheel.writestr("acme-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("acme-1.0.dist-info/RECORD", "")
    (tmp_path / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links =\n  {wheels}\n")

    def declare(builds='Build(["acme==1.0"], download_mb=7)', backend="import acme\n" + BACKEND):
        declaration = f'environment=Environment("acme", provides="acme", builds=[{builds}])'
        variables = install(plugin=PLUGIN.format(declaration=declaration), backend=backend)
        return {**variables, "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_FIND_LINKS": ""}

    return declare


RUN = "run", "-b", "acme", "-s", "equal"


def test_an_environment_is_built_once_shown_and_removed(cli, managed, tmp_path):
    variables = managed()
    assert "not built" in cli("env", "show", "acme", env=variables).stdout
    refused = cli(*RUN, "--no-install", env=variables)
    assert refused.status == 2
    assert "tensorparity env build acme" in refused.text

    first = cli(*RUN, env=variables)
    assert first.status == 0, first.text
    assert "Installing acme==1.0, a download of about 7 MB" in first.text
    python = Path(first.report["backends"][0]["executable"])
    assert first.report["backends"][0]["origin"] == "managed"
    assert list(python.parents[1].rglob("acme.*.pyc"))
    assert subprocess.run([python, "-I", "-c", "import tensorparity"], capture_output=True).returncode

    assert "Installing" not in cli(*RUN, "--no-install", env=variables).text
    assert str(python) in cli("env", env=variables).stdout
    assert cli("env", "remove", "acme", env=variables).status == 0
    assert not python.parents[1].exists()


def test_concurrent_builds_share_one_install_and_an_interrupted_one_is_redone(cli, spawn, managed, tmp_path):
    variables = managed()
    builds = [spawn("env", "build", "acme", env=variables) for _ in range(3)]
    assert sum(build.communicate()[0].count("Installing") for build in builds) == 1
    assert [build.returncode for build in builds] == [0, 0, 0]

    for name in ("tensorparity-ready", "acme.py"):
        next((tmp_path / "cache").rglob(name)).unlink()
    assert cli(*RUN, env=variables).status == 0


def test_the_first_build_that_installs_is_kept(cli, managed):
    assert cli(*RUN, env=managed('Build(["acme==2.0"]), Build(["acme==1.0"])')).status == 0


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"builds": 'Build(["acme==2.0"])'}, "The install failed"),
        ({"backend": "def equal(x, y): raise OSError('libacme.so')"}, "libacme.so"),
    ],
)
def test_a_failed_install_exits_2_and_is_not_kept(cli, managed, change, phrase):
    variables = managed(**change)
    run = cli(*RUN, "-b", "numpy", env=variables)
    assert run.status == 2
    assert phrase in run.text
    assert "--python acme=PATH" in run.text
    assert run.statuses["pass"]
    assert "not built" in cli("env", "show", "acme", env=variables).stdout


def test_a_build_that_lacks_its_compiler_says_what_to_install(cli, managed):
    run = cli("env", "build", "acme", env={**managed('Build(["acme==2.0"], compiles=True)'), "CXX": "no-such-compiler"})
    assert run.status == 2
    assert "takes some minutes" in run.text
    assert "apt install build-essential" in run.text


def test_no_build_for_this_platform_fails_only_a_backend_that_was_asked_for(cli, managed):
    variables = managed('Build(["acme==1.0"], platforms="sys_platform == \'plan9\'")')
    assert cli(*RUN, env=variables).status == 2
    # Naming this Python for the frameworks keeps -b all from installing them; their failure is not the point.
    own = [f"--python={name}={sys.executable}" for name in registry.load().backends]
    run = cli("run", "-b", "all", "-s", "equal", *own, env=variables)
    assert {backend["name"]: backend["state"] for backend in run.report["backends"]}["acme"] == "unavailable"
    assert {result["status"] for result in run.results if result["backend"] == "acme"} == {"unsupported"}


def test_a_framework_in_the_current_python_is_used_as_it_is(cli, managed, tmp_path):
    variables = managed()
    (tmp_path / "site" / "acme.py").touch()
    run = cli(*RUN, "--no-install", env=variables)
    assert (run.status, run.report["backends"][0]["origin"]) == (0, "current")
