"""A backend behind ssh, against a real sshd on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

VICTIM = "equal/many-rows/float32"
PORT = """
import ctypes, os, subprocess, time
from compare import same

def equal(x, y):
    assert "SSH_CONNECTION" in os.environ
    if np.shape(x) == (67, 11) and x.dtype == np.float32:
        {fault}
    return same(x, y)
"""
HANG = (
    "subprocess.Popen(['sleep', '600'], start_new_session=True), "
    "open(os.environ['MARKER'] + '/stuck', 'w'), time.sleep(600)"
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def sshd(system_program, tmp_path, wait_until):
    """Starts a server, and returns the options that log in to it."""
    program = system_program("sshd", "/usr/sbin/sshd")
    key, port = tmp_path / "key", free_port()
    subprocess.run([system_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # its privilege separation folder
    settings = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={key}", f"AuthorizedKeysFile={key}.pub", "StrictModes=no"]
    settings += ["PidFile=none", "PasswordAuthentication=no", "UsePAM=yes" if os.geteuid() == 0 else "UsePAM=no"]
    settings += [f"SetEnv=HOME={tmp_path}"]  # away from the login scripts of whoever runs the tests

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-D", "-f", os.devnull, *(f"-o{setting}" for setting in settings)]) as server:
        try:
            wait_until(listening)
            known = ["-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={tmp_path / 'known'}"]
            yield ["-F", os.devnull, "-p", str(port), "-i", str(key), "-oLogLevel=ERROR", *known]
        finally:
            server.terminate()


@pytest.fixture
def remote(sshd, port, tmp_path):
    def configure(fault="pass", plugin="ports/my_port.py", python=sys.executable, options=sshd):
        port(PORT.format(fault=fault), "ports/my_port.py")
        port("def same(x, y): return x == y", "ports/compare.py")
        keys = {"plugin": plugin, "python": python, "ssh": "127.0.0.1", "ssh_options": options}
        lines = [f"{name} = {json.dumps(value)}" for name, value in keys.items()]
        text = ['specs = ["equal"]', "[backend.far]", *lines, f'env = {{ MARKER = "{tmp_path}" }}']
        (tmp_path / "tensorparity.toml").write_text("\n".join(text))

    return configure


@pytest.mark.frameworks
def test_the_far_side_needs_only_python_numpy_and_the_framework(cli, remote):
    python = cli("env", "build", "caffe2").stdout.partition(": ")[2].strip()
    remote(plugin="caffe2", python=python)
    run = cli("run", "-b", "far", "-b", "numpy", "-s", "unpack_rnn_sequence", "-k", "not open")
    assert run.status == 0, run.text
    assert (run.report["backends"][0]["python"][:3], run.report["backends"][0]["executable"]) == (
        "3.9",
        f"127.0.0.1:{python}",
    )
    assert any(result["known"] for result in run.results)
    assert {pair["max_abs_difference"] for pair in run.report["pairs"]} == {0}


@pytest.mark.parametrize(
    ("fault", "status", "evidence"),
    [
        ("pass", "pass", ""),
        ("ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("os._exit(255)", "crash", "status 255"),
        (HANG, "timeout", "my_port.py"),
    ],
)
def test_a_remote_fault_costs_one_case(cli, remote, survivors, wait_until, fault, status, evidence):
    remote(fault)
    run = cli("run", "-b", "far", "--timeout", 2)
    victim = run.result(VICTIM)
    assert victim["status"] == status, run.text
    assert evidence in victim.get("message", "") + victim.get("log", "")
    assert {result["status"] for result in run.results if result != victim} == {"pass", "observed", "unsupported"}
    wait_until(lambda: not survivors())


def test_a_dropped_connection_loses_no_result(spawn, read_run, remote, tmp_path, survivors, wait_until):
    remote(f"os.path.exists(os.environ['MARKER'] + '/stuck') or ({HANG})")
    process = spawn("run", "-b", "far", "--timeout", 600)
    wait_until((tmp_path / "stuck").exists)
    (client,) = [child for child in psutil.Process(process.pid).children(recursive=True) if child.name() == "ssh"]
    client.kill()
    run = read_run(process)
    assert set(run.statuses) == {"pass", "observed", "unsupported"}
    assert [incident["message"] for incident in run.report["backends"][0]["incidents"]] == ["the ssh connection failed"]
    wait_until(lambda: not survivors())


def test_a_host_that_does_not_answer_and_a_missing_python(cli, remote, sshd):
    for change, phrase in [
        ({"options": ["-p", str(free_port()), *sshd]}, "refused"),
        ({"python": "/no/python"}, "/no/python"),
    ]:
        remote(**change)
        run = cli("run", "-b", "far")
        assert run.status == 2
        assert phrase in run.text
        assert "Traceback" not in run.text


MODEL = """
import os, pathlib
from scaling import GAIN

def model():
    w = np.load(pathlib.Path(__file__).parent / "stored" / "w.npy") + np.load("b.npy")
    return lambda x: {body}
"""
GRAPH = """
import numpy as np, onnx
text = '<ir_version: 10, opset_import: ["": 20]> g (float[n,64] x) => (float[n,64] y) {y = MatMul(x, w)}'
graph = onnx.parser.parse_model(text)
graph.graph.initializer.append(onnx.numpy_helper.from_array(np.random.rand(64, 64).astype("f4"), "w"))
onnx.save(graph, "m.onnx", save_as_external_data=True, location="m.data")
"""


@pytest.mark.parametrize(("body", "status"), [("x @ w * GAIN", "pass"), ("os.abort()", "crash")])
def test_a_target_takes_its_files_along_and_leaves_none(cli, remote, port, tmp_path, wait_until, body, status):
    remote()
    (far := tmp_path / "far").mkdir()
    config = tmp_path / "tensorparity.toml"
    config.write_text(config.read_text().replace("env = {", f'env = {{ TMPDIR = "{far}",'))
    port("GAIN = 2", "ports/scaling.py")
    (tmp_path / "ports" / "stored").mkdir()
    for file in ("ports/stored/w.npy", "b.npy"):
        np.save(tmp_path / file, np.random.default_rng(len(file)).standard_normal((8, 8), np.float32))
    source = port(MODEL.format(body="2 * x @ w"), "ports/source.py")
    target = port(MODEL.format(body=f"{body} if __file__.startswith({str(far)!r}) else None"), "ports/target.py")
    run = cli("compare", source, target, "--ssh", "far", "--shape", "x=2,8")
    assert run.result("model/inputs/float32")["status"] == status, run.text
    wait_until(lambda: not list(far.iterdir()))


@pytest.mark.frameworks
def test_a_graph_runs_there_with_its_external_data(cli, remote, zoo, tmp_path):
    remote()
    zoo.run("onnxruntime", "-c", GRAPH, cwd=tmp_path)
    assert "has no module 'onnxruntime'" in cli("compare", "m.onnx", "--ssh", "far").text
    run = cli("compare", "m.onnx", "--ssh", "far", "--python", zoo.python_of("onnxruntime"))
    assert run.status == 0, run.text
