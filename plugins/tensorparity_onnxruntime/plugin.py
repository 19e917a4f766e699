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
            quantised_ops=["Integer$", "NBits", "Bnb4", "^Q[A-Z]"],
        )
    ]
