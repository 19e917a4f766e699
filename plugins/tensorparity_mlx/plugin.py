import contextlib
from pathlib import Path

from safetensors import SafetensorError, safe_open

from tensorparity import Build, Environment, ModelLoader, hookimpl

VERSION = "0.32.5"
OTHERS = ["mlx-lm==0.32.2", "transformers==5.27.1", "numpy>=2,<3"]

ENVIRONMENT = Environment(
    "mlx",
    provides="mlx_lm",
    builds=[
        Build([f"mlx[cpu]=={VERSION}", *OTHERS], download_mb=70, platforms="sys_platform == 'linux'"),
        Build(
            [f"mlx=={VERSION}", *OTHERS],
            download_mb=90,
            platforms="sys_platform == 'darwin' and platform_machine == 'arm64'",
        ),
    ],
    also=["transformers"],
)


def _is_saved_by_mlx(folder: Path) -> bool:
    """Such a folder has the same files as one of transformers. Only the header of its weights differs."""
    for weights in sorted(folder.glob("model*.safetensors"))[:1]:
        with contextlib.suppress(OSError, SafetensorError), safe_open(weights, "numpy") as file:
            return (folder / "config.json").is_file() and (file.metadata() or {}).get("format") == "mlx"
    return False


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "mlx-lm",
            "tensorparity_mlx.language_models",
            recognises=_is_saved_by_mlx,
            needs=["mlx_lm", "mlx"],
            frameworks=["mlx_lm"],
            environment=ENVIRONMENT,
        ),
        ModelLoader("mlx", "tensorparity_mlx.loader", frameworks=["mlx"], environment=ENVIRONMENT),
    ]
