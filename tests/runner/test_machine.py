"""What a run takes from the machine: pip's settings, and the GPU's free memory."""

import os

import pytest

from tensorparity._subjects.environments import pip_settings


def test_pips_proxy_and_client_certificate_reach_uv(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("[global]\nproxy = http://proxy.invalid:3128\nclient-cert = ~/me.pem\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("https_proxy", "http://other.invalid")
    monkeypatch.delenv("PIP_PROXY", raising=False)
    _, variables = pip_settings.for_uv()
    assert {variables[name] for name in ("HTTP_PROXY", "HTTPS_PROXY", "https_proxy")} == {"http://proxy.invalid:3128"}
    assert variables["SSL_CLIENT_CERT"] == str(tmp_path / "me.pem")


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
@pytest.mark.parametrize(("free", "flags", "workers"), [(3000, [], 1), (9000, [], 2), (3000, ["--device", "cpu"], 2)])
def test_the_gpus_free_memory_bounds_the_workers(cli, port, tmp_path, free, flags, workers):
    (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\nif [ "$1" = -L ]; then echo "GPU 0"; else echo {free}; fi\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    variables = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}
    second = port("def equal(x, y):\n    return x == y")
    run = cli("run", "-b", "numpy", "-b", second, "-s", "equal", *flags, env=variables)
    assert run.report["workers"] == workers
