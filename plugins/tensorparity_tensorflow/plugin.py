from pathlib import Path

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

VERSION = "2.22.0"
# ml_dtypes 0.7.0 takes a second to import. Ports of models read their weights with safetensors.
BESIDE = ["keras==3.16.0", "numpy>=2,<3", "ml_dtypes!=0.7.0", "safetensors"]
TEXT = [f"tensorflow-text=={VERSION}"]  # it requires the full tensorflow, which must not land beside tensorflow-cpu
LINUX = "sys_platform == 'linux'"

ENVIRONMENT = Environment(
    "tensorflow",
    provides="tensorflow",
    builds=[
        Build(
            [f"tensorflow[and-cuda]=={VERSION}", *BESIDE], download_mb=3500, gpu=True, platforms=LINUX, companions=TEXT
        ),
        Build(
            [f"tensorflow-cpu=={VERSION}", *BESIDE],
            download_mb=350,
            companions=TEXT,
            platforms=f"{LINUX} and platform_machine == 'x86_64'",
        ),
        Build(
            [f"tensorflow=={VERSION}", *BESIDE],
            download_mb=350,
            companions=TEXT,
            platforms=f"({LINUX} and platform_machine == 'aarch64')"
            " or (sys_platform == 'darwin' and platform_machine == 'arm64')",
        ),
    ],
)


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [
        Backend(
            "tensorflow",
            "tensorparity_tensorflow.backend",
            summary=f"TensorFlow {VERSION} with Keras: GRU, MultiHeadAttention, ragged tensors, tf.data",
            environment=ENVIRONMENT,
            findings=Path(__file__).with_name("findings.toml"),
            witness=Path(__file__).with_name("witness.py"),
            default=True,
        )
    ]


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "keras",
            "tensorparity_tensorflow.models.keras_models",
            suffixes=[".keras"],
            needs=["keras", "tensorflow"],
            frameworks=["keras"],
            environment=ENVIRONMENT,
        ),
        ModelLoader(
            "tensorflow",
            "tensorparity_tensorflow.models.loader",
            markers=["saved_model.pb"],
            needs=["tensorflow"],
            frameworks=["tensorflow"],
            environment=ENVIRONMENT,
        ),
    ]
