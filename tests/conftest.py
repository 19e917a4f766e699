"""The tests drive the command as a user would, in real processes."""

import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import textwrap
import time
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from shutil import which
from tempfile import NamedTemporaryFile
from types import SimpleNamespace

import psutil
import pytest

COMMAND = str(Path(sys.executable).with_name("tensorparity"))
FORKED_COMMAND = Path(__file__).with_name("forked_command.py")

# `make test` leaves out these files and folders, and every test that needs a backend's whole suite.
SLOW = [
    "models/test_devices.py",
    "models/test_formats.py",
    "models/test_generation.py",
    "models/test_kernels.py",
    "models/test_model_causes.py",
    "models/test_preprocessing.py",
    "models/test_quantised.py",
    "models/test_real_causes.py",
    "models/test_zoo.py",
    "plugins/test_caffe2.py",
    "plugins/test_compiled.py",
    "plugins/test_findings.py",
    "reports/test_accepted_sizes.py",
    "runner/own_inputs",
    "runner/test_causes.py",
    "runner/test_configuration.py",
    "runner/test_explain.py",
    "runner/test_faults.py",
    "runner/test_judging.py",
    "runner/test_modes.py",
    "runner/test_outliers.py",
    "runner/test_plugins.py",
    "runner/test_run.py",
    "runner/test_shards_and_resume.py",
    "runner/test_sizes.py",
    "runner/test_ssh.py",
    "runner/test_stale.py",
    "test_docs.py",
    "test_packaging.py",
]


def pytest_addoption(parser):
    parser.addoption("--backend", help="only the plugin tests of this backend")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def framework(item):
        named = getattr(getattr(item, "callspec", None), "params", {}).get("backend", item.path.stem)
        return str(named).removeprefix("test_").partition("-")[0]

    if backend := config.getoption("--backend"):
        items[:] = [item for item in items if framework(item) == backend.partition("-")[0]]
    slow = {Path(__file__).parent / name for name in SLOW}
    for item in items:
        if "full_run" in item.fixturenames or slow & {item.path, item.path.parent}:
            item.add_marker(pytest.mark.slow)
    # One worker takes all the tests of a framework, or of a file, so that their shared runs are made once.
    for item in items:
        item.add_marker(pytest.mark.xdist_group(framework(item)))
    items.sort(key=lambda item: framework(item) not in ("jax", "mindspore"))  # the longest first


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def text(self):
        """Both streams on one line, so that wrapping cannot split a phrase."""
        return " ".join((self.stdout + self.stderr).split())

    @cached_property
    def report(self):
        return json.loads((self.folder / "report.json").read_text(), parse_constant=pytest.fail)

    @property
    def results(self):
        return self.report["results"]

    @property
    def statuses(self):
        return Counter(result["status"] for result in self.results)

    def result(self, case, backend=None):
        (found,) = [r for r in self.results if r["case"] == case and backend in (None, r["backend"])]
        return found


def variables(extra=None):
    # The terminal width would change how messages wrap, and xdist passes it on.
    inherited = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "COLUMNS", "LINES")}
    return {**inherited, **(extra or {})}


@cache
def forks():
    """Importing the command takes longer than most runs, so it is imported once, in a process that then forks."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does before it imports NumPy
    context = multiprocessing.get_context("forkserver")
    modules = "_cli", "_cli.progress", "_cli.summary", "_workloads.suite"
    context.set_forkserver_preload([*(f"tensorparity.{name}" for name in modules), "tensorparity_specs._catalog"])
    return context


def forked(arguments, cwd):
    """Runs the command in a process of its own. A test that passes `env` gets the installed script instead."""
    context = forks()
    with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
        given = {"arguments": arguments, "cwd": cwd, "variables": variables(), "outputs": [stdout.name, stderr.name]}
        process = context.Process(target=runpy.run_path, args=(str(FORKED_COMMAND), given))
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, stdout.read(), stderr.read())


def invoke(*arguments, cwd, env=None, command=COMMAND):
    arguments = [str(argument) for argument in arguments]
    if env is None and command == COMMAND:
        done = forked(arguments, cwd)
    else:
        done = subprocess.run([command, *arguments], cwd=cwd, env=variables(env), capture_output=True, text=True)
    out = arguments[arguments.index("--out") + 1] if "--out" in arguments else "tensorparity-report"
    return Outcome(done.returncode, done.stdout, done.stderr, cwd / out)


@pytest.fixture
def cli(tmp_path):
    """Runs tensorparity in the test's own folder."""
    return lambda *arguments, **options: invoke(*arguments, **{"cwd": tmp_path, **options})


@pytest.fixture
def read_folder():
    """Reads a run folder that was written without the command."""
    return lambda folder, status: Outcome(status, "", "", folder)


def default_signals():
    """A job in the background ignores SIGINT, and one under nohup SIGHUP. Its children would inherit that."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def spawn(tmp_path):
    """Starts tensorparity in the test's own folder, without waiting for it."""
    started = []

    def start(*arguments, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
        pipes.setdefault("preexec_fn", default_signals)
        started.append(subprocess.Popen([COMMAND, *map(str, arguments)], cwd=tmp_path, env=variables(env), **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def read_run(tmp_path):
    """Waits for what `spawn` started."""

    def read(process):
        output = process.communicate(timeout=120)[0]
        return Outcome(process.returncode, output, "", tmp_path / "tensorparity-report")

    return read


@pytest.fixture
def port(tmp_path):
    """Writes a single-file backend into the test's own folder, and returns its name."""

    def write(source, name="my_port.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("import numpy as np\n" + textwrap.dedent(source))
        return name

    return write


@pytest.fixture
def install(tmp_path):
    """Installs a package with an entry point, and returns the variables under which it is found."""
    site = tmp_path / "site"

    def write(name="acme_plugin", **files):
        (site / name).mkdir(parents=True, exist_ok=True)
        for file, source in {"__init__": "", **files}.items():
            (site / name / (f"{file}.toml" if file == "findings" else f"{file}.py")).write_text(textwrap.dedent(source))
        (info := site / f"{name}-1.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[tensorparity]\n{name} = {name}.plugin\n")
        return {"PYTHONPATH": str(site), "TENSORPARITY_CACHE": str(tmp_path / "cache")}

    return write


@pytest.fixture(scope="session")
def full_run(tmp_path_factory):
    """The whole default suite on one backend and the CPU, run once for all tests."""

    def run(name):
        # Compiling every case takes JAX a quarter of an hour on a new machine. `tox -e jax` does that.
        later = "conv or pool2d or resize or rope or causal_attention or lstm or batch_norm or group_norm"
        sample = f"not (float64 or float16 or (gradient and ({later}) and not equal-sizes)) or repeated"
        part = ["-k", sample] if name == "jax" else []
        return invoke("run", "-b", name, "--device", "cpu", "-j", 1, *part, cwd=tmp_path_factory.mktemp(name))

    return cache(run)


@pytest.fixture(scope="session")
def system_program():
    """Finds a program. Where it is missing the test skips, except in CI, which installs it."""

    def find(*names):
        if path := next(filter(None, map(which, names)), None):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on PATH")

    return find


@pytest.fixture(scope="module")
def browser(system_program):
    from playwright.sync_api import sync_playwright

    path = system_program("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser):
    """Opens a file. The test fails if the page logs, alerts or requests anything, or does not fit a phone."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 720})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page, trouble = context.new_page(), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def go(file, fragment=""):
        page.goto("about:blank")
        page.goto(file.as_uri() + fragment)
        return page

    yield go
    page.set_viewport_size({"width": 360, "height": 700})
    widths = page.evaluate("[document.documentElement, ...document.querySelectorAll('dialog')].map(e => e.scrollWidth)")
    context.close()
    assert (trouble, max(widths)) == ([], 360)


@pytest.fixture(scope="session")
def hub_model():
    """Downloads a public model. Where the hub is out of reach the test skips, except in CI."""

    def download(name, *wanted):
        from huggingface_hub import hf_hub_download

        try:
            files = [
                hf_hub_download(name, file) for file in wanted or ("config.json", "vocab.txt", "model.safetensors")
            ]
        except OSError as error:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}: {error}")
        return Path(files[0]).parent

    return cache(download)


@pytest.fixture(scope="session")
def zoo():
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "models" / "zoo" / "keeper.py")))


@pytest.fixture
def first_inputs_only(monkeypatch):
    from tensorparity._workloads.models import choosing, sequences

    monkeypatch.setattr(choosing, "choose", lambda *given: dict.fromkeys(given[-1], choosing.Chosen()))
    monkeypatch.setattr(sequences, "choose", lambda *given: sequences.Sequences())


@pytest.fixture
def verdicts():
    """By target of a report, the cause and the layer of each result that does not pass."""

    def of(report):
        found = {backend.name: set() for backend in report.backends}
        for result in (result for result in report.results if result.status != "pass"):
            found[result.backend].add((result.cause or result.status, result.culprit and result.culprit.layer))
        return found

    return of


@pytest.fixture
def survivors(tmp_path):
    """Lists the live processes that were started with MARKER set to the test's folder."""

    def marked(process):
        try:
            return process.environ().get("MARKER") == str(tmp_path) and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    return lambda: list(filter(marked, psutil.process_iter()))


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait
