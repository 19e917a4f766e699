"""Which module a user's file gets, when one beside it has the name of another."""

import shlex
import subprocess
import sys

import pytest

RIGHT, WRONG = "def same(x, y): return x == y", "def same(x, y): return x != y"
CASE = "equal/neighbours/float32"
# As setuptools installs a project in editable form.
EDITABLE = """
import importlib.machinery, sys

class Finder:
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] == "mapped":
            return importlib.machinery.PathFinder.find_spec(name, ["project/mapped" if path else "project"])

sys.meta_path.append(Finder)
"""
PORT = """
import importlib, pkgutil
import single, package.ops, plain.ops, mapped.ops, released

def equal(x, y):
    import lazy
    modules = [single, package.ops, plain.ops, mapped.ops, released, lazy, importlib.import_module("named")]
    assert all("new" in module.__file__.split("/")[-3:] or "backend" in module.__file__ for module in modules)
    return pkgutil.resolve_name("single:same")(x, y)
"""


@pytest.fixture
def variables(port, tmp_path):
    """Two versions of some helpers. The old one is right, and is found in every way but beside the port."""
    elsewhere = {"mapped": "project", "released": "site-packages"}
    for name in ("single", "lazy", "named", "released", "plain/ops", "package/ops", "mapped/ops"):
        top, _, inner = name.partition("/")
        for folder, source in ((elsewhere.get(top, "old"), RIGHT), ("new", WRONG)):
            port(source, f"{folder}/{name}.py")
            if inner and top != "plain":
                port("", f"{folder}/{top}/__init__.py")
    (tmp_path / "old" / "sitecustomize.py").write_text(EDITABLE)
    return {"PYTHONPATH": f"{tmp_path / 'old'}:{tmp_path / 'site-packages'}"}


def test_a_port_and_its_script_get_the_modules_beside_it(cli, port, variables, tmp_path):
    run = cli("run", "-b", port(PORT, "new/my_port.py"), "-s", "equal", "-k", CASE, env=variables)
    assert run.statuses == {"mismatch": 1}, run.text

    script = shlex.split(cli("explain", run.folder, CASE, env=variables).stdout.splitlines()[-1])
    for command in (script, [*script, "new/my_port.py"]):
        assert subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True).stderr == b"FAILS\n"


def test_modules_that_are_sent_win_too(cli, port, variables):
    port(PORT.replace("def equal", "def alike"), "new/on_numpy.py")
    spec = """
        from dataclasses import replace
        from tensorparity import Implementation
        from tensorparity._subjects.plugins import registry

        SPEC = replace(registry.load().specs["equal"], name="alike")
        ON_NUMPY = Implementation("alike", "numpy", "new/on_numpy.py")
    """
    run = cli("run", "-b", "numpy", "-s", port(spec, "spec.py"), "-k", "alike/neighbours/float32", env=variables)
    assert run.statuses == {"mismatch": 1}, run.text


def test_two_models_each_get_their_own_helper(cli, port, tmp_path):
    model = """
        import pkgutil
        def model(): return lambda x: pkgutil.resolve_name("layers:act")(x)
        def inputs(): return {"x": np.linspace(-1, 1, 32, dtype="float32").reshape(4, 8)}
    """
    port("act = np.tanh", "old/layers.py")
    port("act = np.sinh", "new/layers.py")
    files = port(model, "old/model.py"), port(model, "new/model.py")
    run = cli("compare", *files, env={"PYTHONPATH": str(tmp_path / "old")})
    assert (run.status, run.statuses["pass"]) == (1, 0), run.text


def test_standard_modules_frameworks_and_what_packages_require_keep_their_names(cli, port, tmp_path):
    for name in ("colorsys.py", "csv/__init__.py", "torch.py", "iniconfig.py", "library/notes.py"):
        port("raise SystemExit('the wrong one')", f"new/{name}")
    for name in ("torch", "library", "einops"):
        port("", f"old/{name}.py")
    source = "import colorsys, csv, torch, iniconfig, library, einops\nassert 'old' in einops.__file__.split('/')\n"
    flags = "-b", port(source + "def equal(x, y): return x == y", "new/einops.py"), "-s", "equal", "-k", CASE
    run = cli("run", *flags, "--python", f"einops={sys.executable}", env={"PYTHONPATH": str(tmp_path / "old")})
    assert run.statuses == {"pass": 1}, run.text
