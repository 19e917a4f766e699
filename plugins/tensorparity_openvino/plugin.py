from pathlib import Path

from tensorparity import Build, Environment, ModelLoader, hookimpl

VERSION = "2026.5.1"

# Its only other dependency sends usage events to Intel.
ENVIRONMENT = Environment(
    "openvino",
    provides="openvino",
    builds=[Build([f"openvino=={VERSION}", "numpy>=2,<2.6"], download_mb=75, uv_arguments=["--no-deps"])],
)


def _weights_of(graph: Path) -> list[str]:
    return [graph.with_suffix(".bin").name]


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "openvino",
            "tensorparity_openvino.loader",
            suffixes=[".xml"],
            needs=["openvino"],
            frameworks=["openvino"],
            environment=ENVIRONMENT,
            holds_code=False,
            companions=_weights_of,
        )
    ]
