"""The built wheel works far from the checkout."""

import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_source_file_and_runs(cli, tmp_path):
    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=tmp_path, check=True)

    uv("build", "--python", sys.executable, "--out-dir", "dist", ROOT)  # by way of the source distribution
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    files = {
        str(path.relative_to(ROOT / root))
        for root in ("runner", "specs", "plugins", "reports")
        for path in (ROOT / root).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    uv("venv", "--python", sys.executable, "fresh env")
    uv("pip", "install", "--python", "fresh env", wheel)
    run = cli("run", "-b", "numpy", "--family", "packing", "-j", 2, command=tmp_path / "fresh env/bin/tensorparity")
    assert run.status == 0, run.text
    assert "fresh env" in run.report["backends"][0]["executable"]
    assert (run.folder / "report.html").exists()
