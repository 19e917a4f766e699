import mmap
import re
from pathlib import Path

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

VERSION = "1.32.0"
# ml_dtypes 0.7.0 takes a second to import.
OTHERS = ["onnx==1.24.0", "tokenizers==0.23.3", "numpy>=2,<3", "ml_dtypes!=0.7.0"]
LINUX = "sys_platform == 'linux'"

ENVIRONMENT = Environment(
    "onnxruntime",
    provides="onnxruntime",
    builds=[
        Build([f"onnxruntime-gpu[cuda,cudnn]=={VERSION}", *OTHERS], download_mb=1600, gpu=True, platforms=LINUX),
        Build(
            [f"onnxruntime=={VERSION}", *OTHERS],
            download_mb=65,
            platforms=f"{LINUX} or (sys_platform == 'darwin' and platform_machine == 'arm64')",
        ),
    ],
)

# How protobuf writes an entry with the key "location", up to the length of its value.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff]\x01)")


def _external_data(graph: Path) -> list[str]:
    """The host has no onnx package, and parsing a graph would take its whole size in memory."""
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        names = {content[entry.end() : entry.end() + entry[1][0]] for entry in _LOCATION.finditer(content)}
    return sorted(name.decode(errors="replace") for name in names)


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [
        Backend(
            "onnxruntime",
            "tensorparity_onnxruntime.backend",
            summary=f"ONNX Runtime {VERSION}: GRU, Attention, LayerNormalization, Gelu and the fused BERT operators",
            environment=ENVIRONMENT,
            findings=Path(__file__).with_name("findings.toml"),
            mode="compile",
        )
    ]


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "onnx",
            "tensorparity_onnxruntime.models.loader",
            suffixes=[".onnx"],
            needs=["onnxruntime", "onnx"],
            frameworks=["onnxruntime"],
            environment=ENVIRONMENT,
            companions=_external_data,
            holds_code=False,
            quantised_ops=["Integer$", "NBits", "Bnb4", "^Q[A-Z]"],
        )
    ]
