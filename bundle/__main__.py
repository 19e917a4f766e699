"""Runs tensorparity from the wheels beside this file, on a machine that has no network.

    python3 tensorparity-bundle run -b torch

The wheels are unpacked into an environment of their own, inside this folder, so that they hide no package that
a framework needs. The backends run in the Python that started this file, and nothing is installed there.
"""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

FOLDER = Path(__file__).absolute().parent
VERSION = ".".join(map(str, sys.version_info[:2]))


def check(wheels: "list[Path]") -> None:
    found = {match[1] for wheel in wheels for match in [re.search(r"-cp3\d+-cp3(\d+)-", wheel.name)] if match}
    if not found:
        sys.exit(f"{FOLDER} has no wheels. Gather them with `make bundle`, and copy the whole folder.")
    if len({wheel.name.partition("-")[0] for wheel in wheels}) < len(wheels):
        sys.exit(f"{FOLDER} holds two versions of a package. Delete the folder, and copy the new bundle again.")
    if found != {str(sys.version_info[1])}:
        step = f"Gather them again with `make bundle FOR={VERSION}`."
        if sys.version_info[1] < 11:
            step = "Start it with that version, and name this one for the backend, with --python NAME=PATH."
        sys.exit(f"These wheels are for Python 3.{min(found)}, and this is {VERSION}. {step}")


def unpack(wheels: "list[Path]", environment: Path) -> None:
    """It gets its name last, so an interrupted start leaves nothing, and several shards can start at once."""
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        new = Path(scratch, "new")
        venv.create(new, symlinks=True)
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(new / "lib" / f"python{VERSION}" / "site-packages")
        with contextlib.suppress(OSError):  # another shard was first
            new.rename(environment)


def main() -> None:
    wheels = sorted(FOLDER.glob("*.whl"))
    check(wheels)
    # Named after the wheels, so that a newer bundle which is copied over this one is unpacked anew.
    digest = hashlib.sha256(b"".join(wheel.read_bytes() for wheel in wheels)).hexdigest()
    environment = FOLDER / f"unpacked-{digest[:12]}"
    python = environment / "bin" / "python"
    if not environment.exists():
        try:
            unpack(wheels, environment)
        except (OSError, zipfile.BadZipFile) as error:
            sys.exit(f"Cannot unpack the wheels in {FOLDER}: {error}. Copy the folder again, to where you may write.")
    if not python.exists():
        sys.exit(f"The Python that unpacked these wheels is gone. Delete {environment}, and start again.")
    os.environ["TENSORPARITY_BACKEND_PYTHON"] = sys.executable
    os.environ["TENSORPARITY_BACKEND_PYTHONPATH"] = os.environ.pop("PYTHONPATH", "")  # or it would hide our wheels
    os.execv(python, [str(python), "-P", "-m", "tensorparity", *sys.argv[1:]])


if __name__ == "__main__":
    main()
