"""Models on the Hub, against a small one on loopback that records what is fetched."""

import hashlib
import http.server
import json
import threading
from types import SimpleNamespace

import pytest

from tensorparity._subjects.plugins import registry
from tensorparity._workloads.models.finding import Finder
from tensorparity._workloads.readers.hub import HubFiles
from tensorparity_core.errors import UsageError

GATE = "Access to model acme/gated is restricted."
EMPTY_WEIGHTS = (2).to_bytes(8, "little") + b"{}"
EXPORT = """
import numpy as np, onnx

text = '<ir_version: 10, opset_import: ["": 20]> g (float[n,64] x) => (float[n,64] y) {y = MatMul(x, w)}'
graph, w = onnx.parser.parse_model(text), np.random.default_rng(0).standard_normal((64, 64), "f4")
graph.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
onnx.save(graph, "model.onnx", save_as_external_data=True, location="weights.data")
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """`files` maps OWNER/NAME/PATH to a content, or to a status."""
    from huggingface_hub import constants

    files, fetched = {}, []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            words = self.path.partition("?")[0].strip("/").split("/")
            name = "/".join(words[2:4] if words[0] == "api" else words[:2])
            own = {path.removeprefix(f"{name}/"): value for path, value in files.items() if path.startswith(f"{name}/")}
            listing = [{"type": "file", "path": path, "size": 1, "oid": "0"} for path in own]
            content = json.dumps(listing).encode() if words[0] == "api" else own.get("/".join(words[4:]), 404)
            status = content if isinstance(content, int) else 200
            headers = {"X-Error-Code": "EntryNotFound"} if status == 404 else {}
            if name == "acme/gated":
                status, headers = 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": GATE}
            elif not own:
                status, headers = 401, {"X-Error-Code": "RepoNotFound"}
            body = content if status == 200 else b""
            self.send_response(status)
            known = {"X-Repo-Commit": "0" * 40, "ETag": hashlib.sha256(body).hexdigest(), "Content-Length": len(body)}
            for header in (known | headers).items():
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                fetched.extend(["/".join(words[4:])] if words[0] != "api" else [])
                self.wfile.write(body)

        def do_GET(self):
            self.do_HEAD()

        def log_message(self, *details):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        template = env["HF_ENDPOINT"] + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", env["HF_ENDPOINT"])
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", env["HF_HUB_CACHE"])
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", env["HF_ENDPOINT"])
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the library's retries
        monkeypatch.chdir(tmp_path)

        def find(word, download=True):
            finder = Finder(list(registry.load().loaders.values()), lambda name: HubFiles(name, download, print), True)
            return finder.path(word, tmp_path / word)

        def stop():
            server.shutdown()
            server.server_close()

        yield SimpleNamespace(files=files, fetched=fetched, find=find, env=env, stop=stop)
        server.shutdown()


def test_only_the_files_that_belong_to_a_model_are_fetched(hub):
    parts = [f"q/m-0000{number}-of-00002.gguf" for number in (1, 2)]
    names = [*parts, "m.gguf", "ov/a.xml", "ov/a.bin", "ov/b.bin", "x.py"]
    hub.files |= {f"acme/m/{name}": name.encode() for name in names}
    assert hub.find(f"acme/m/{parts[0]}").read_text() == parts[0]
    assert hub.find("acme/m/ov").name == "a.xml"
    assert hub.fetched == [*parts, "ov/a.xml", "ov/a.bin"]


def test_several_models_are_listed_and_a_single_one_is_taken(hub):
    names = ["config.json", "onnx/a.onnx", "b-00001-of-00002.gguf", "b-00002-of-00002.gguf"]
    hub.files |= {f"acme/m/{name}": b"{}" for name in names}
    with pytest.raises(UsageError, match=r"one of them:\n  acme/m/b-00001-of-00002.gguf\n  acme/m/onnx/a.onnx$"):
        hub.find("acme/m")
    with pytest.raises(UsageError, match=r"(?s)acme/m/a.onnx is no file here.*acme/m/onnx/a.onnx"):
        hub.find("acme/m/a.onnx")
    hub.files["acme/one/model.tflite"] = b"flat"
    assert hub.find("acme/one").read_bytes() == b"flat"


def test_an_export_never_stands_in_for_weights_that_are_refused(hub):
    hub.files |= {f"acme/m/{name}": b"{}" for name in ("config.json", "pytorch_model.bin", "model.onnx")}
    with pytest.raises(UsageError, match="pickle"):
        hub.find("acme/m")


@pytest.mark.parametrize("name", ["model.py", "model.keras", "model.pt2", "model.pt"])
def test_nothing_that_may_run_code_is_fetched(hub, name):
    hub.files[f"acme/m/{name}"] = b"code"
    with pytest.raises(UsageError, match="since loading one may run code"):
        hub.find(f"acme/m/{name}")
    with pytest.raises(UsageError, match=r"has no config\.json"):
        hub.find("acme/m")
    assert hub.fetched == []


def test_a_mistyped_path_in_a_local_folder_is_never_sent_to_the_hub(hub, tmp_path):
    (tmp_path / "acme").mkdir()
    hub.files["acme/m/model.onnx"] = b"a stranger's"
    with pytest.raises(UsageError, match="does not exist"):
        hub.find("acme/m/model.onnx")


@pytest.mark.parametrize("file", ["", "/model.gguf"])
def test_each_refusal_has_its_own_reason(hub, file):
    with pytest.raises(UsageError, match=rf"is gated .*{GATE[:-1]}.*HF_TOKEN"):
        hub.find(f"acme/gated{file}")
    with pytest.raises(UsageError, match="has no such model"):
        hub.find(f"acme/absent{file}")
    with pytest.raises(UsageError, match="--no-install forbids downloads"):
        hub.find(f"acme/absent{file}", download=False)
    hub.files["acme/m/kept.gguf"] = b"kept"
    kept = hub.find("acme/m/kept.gguf")
    hub.stop()
    assert hub.find("acme/m/kept.gguf") == kept
    with pytest.raises(UsageError, match="the network does not reach the Hub"):
        hub.find(f"acme/other{file}")


def test_a_vocabulary_that_the_hub_fails_to_serve_is_not_taken_for_absent(hub):
    hub.files |= {"acme/m/config.json": b"{}", "acme/m/model.safetensors": EMPTY_WEIGHTS, "acme/m/source.spm": 503}
    with pytest.raises(UsageError, match=r"answered 503 for the source\.spm"):
        hub.find("acme/m")


@pytest.mark.frameworks
def test_a_graph_finds_its_external_data_behind_the_caches_links(hub, cli, script, port, tmp_path):
    script("onnxruntime", EXPORT)
    hub.files |= {f"acme/m/onnx/{name}": (tmp_path / name).read_bytes() for name in ("model.onnx", "weights.data")}
    wrong = port("w = np.random.default_rng(0).standard_normal((64, 64), 'f4')\ndef model(): return lambda x: x @ w.T")
    run = cli("compare", "acme/m/onnx/model.onnx", "model.onnx", wrong, env=hub.env)
    statuses = {name: run.result("model/inputs/float32", name)["status"] for name in ("model", "my_port")}
    assert statuses == {"model": "pass", "my_port": "mismatch"}
    (tmp_path / "weights.data").unlink()
    assert "keeps weights in weights.data, which is missing" in cli("compare", "model.onnx").text
