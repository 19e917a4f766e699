"""The zoo's list of ports, and the ONNX files that some of them need. It runs beside tensorparity."""

import os
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent


def _ports(listing):
    ports = tomllib.loads(listing.read_text())["port"]
    return {Path(port["file"]).stem: {**port, "folder": listing.parent} for port in ports}


PORTS = _ports(FOLDER / "zoo.toml")
HELD_OUT = _ports(FOLDER.with_name("held_out") / "held_out.toml")


@cache
def python_of(backend):
    """That of its managed environment, which is built if need be."""
    command = [sys.executable, "-P", "-m", "tensorparity", "env"]
    subprocess.run([*command, "build", backend], check=True, capture_output=True)
    shown = subprocess.run([*command, "show", backend], check=True, capture_output=True, text=True).stdout
    return shown.splitlines()[-1].split(maxsplit=2)[2]


def run(backend, *arguments, cwd, beside="onnxruntime"):
    """Runs a script in a backend's environment. torch also gets the packages of the one `beside` it."""
    paths = [FOLDER, FOLDER.with_name("held_out")]
    if backend == "torch":
        paths += Path(python_of(beside)).parents[1].glob("lib/*/site-packages")
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [python_of(backend), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout


def words(name, functions, scratch):
    """What `compare` takes: the source, and then the port as each of these functions builds it."""
    port = (PORTS | HELD_OUT)[name]
    source = str(port["folder"] / port["source"]) if port["source"].endswith(".py") else port["source"]
    targets = [f"{port['folder'] / port['file']}:{function}" for function in functions]
    if not port["exported"]:
        return [source, *targets]
    files = [str(Path(scratch, f"{function}.onnx")) for function in functions]
    run(
        "torch",
        FOLDER / "export.py",
        *(word for pair in zip(targets, files, strict=True) for word in pair),
        cwd=scratch,
    )
    return [source, *files]
