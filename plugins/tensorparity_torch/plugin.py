import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

VERSION = "2.13.0"
# None of these depends on torch, so they suit any version of it. `compare` loads Hugging Face models with the last two.
OTHERS = ["numpy>=2,<3", "tokenizers==0.23.3", "transformers==5.27.1", "pillow"]
LINUX, MAC = "sys_platform == 'linux'", "sys_platform == 'darwin' and platform_machine == 'arm64'"

ENVIRONMENT = Environment(
    "torch",
    provides="torch",
    builds=[
        # The plain Linux wheel is the CUDA build, and "===" keeps a "+cpu" one from outranking it.
        Build([f"torch==={VERSION}", *OTHERS], download_mb=3000, gpu=True, platforms=LINUX),
        # The CPU wheel from where pip's settings point, then from PyTorch's own index.
        Build([f"torch=={VERSION}+cpu", *OTHERS], download_mb=220, platforms=LINUX),
        Build([f"torch=={VERSION}", *OTHERS], download_mb=220, platforms=LINUX, uv_arguments=["--torch-backend=cpu"]),
        Build([f"torch=={VERSION}", *OTHERS], download_mb=3000, platforms=LINUX),
        Build([f"torch=={VERSION}", *OTHERS], download_mb=110, platforms=MAC),
    ],
)

# timm imports torchvision, which works only beside the very build of torch that it was made for.
VISION = "0.28.0"
TIMM = ["timm==1.0.32", *OTHERS]
TIMM_ENVIRONMENT = Environment(
    "timm",
    provides="timm",
    builds=[
        Build([f"torch==={VERSION}", f"torchvision==={VISION}", *TIMM], download_mb=3000, gpu=True, platforms=LINUX),
        Build([f"torch=={VERSION}+cpu", f"torchvision=={VISION}+cpu", *TIMM], download_mb=220, platforms=LINUX),
        Build(
            [f"torch=={VERSION}", f"torchvision=={VISION}", *TIMM],
            download_mb=220,
            platforms=LINUX,
            uv_arguments=["--torch-backend=cpu"],
        ),
        Build([f"torch==={VERSION}", f"torchvision==={VISION}", *TIMM], download_mb=3000, platforms=LINUX),
        Build([f"torch=={VERSION}", f"torchvision=={VISION}", *TIMM], download_mb=115, platforms=MAC),
    ],
    also=["torch", "transformers"],
)

_SENTENCE_FILES = {
    "Transformer": ["sentence_bert_config.json"],
    "Pooling": ["config.json"],
    "Dense": ["config.json", "model.safetensors"],
}


def _read(file: Path) -> Any:
    """None if it is absent or broken. Loading the model says so."""
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _needs_timm(folder: Path) -> bool:
    """A model of timm's own, or one of transformers that wraps such a model."""
    if not isinstance(config := _read(folder / "config.json"), dict):
        return False
    is_own = "architecture" in config and "model_type" not in config
    has_backbone = isinstance(config.get("backbone"), str) and config.get("use_timm_backbone", True)
    return bool(is_own or has_backbone or re.search(r'"model_type": "timm_', json.dumps(config)))


def _sentence_modules(folder: Path) -> Iterator[str]:
    """The files in which sentence-transformers keeps what follows the transformer."""
    yield "modules.json"
    modules = _read(folder / "modules.json")
    for module in modules if isinstance(modules, list) else ():
        kind = str(module.get("type")).rpartition(".")[2] if isinstance(module, dict) else ""
        yield from (str(Path(module.get("path", ""), name)) for name in _SENTENCE_FILES.get(kind, ()))


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [
        Backend(
            "torch",
            "tensorparity_torch.backend",
            summary=f"PyTorch {VERSION}: nn.GRU, scaled_dot_product_attention, TransformerEncoderLayer",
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
            "transformers",
            "tensorparity_torch.models.pretrained",
            markers=["config.json"],
            copies=1,
            companions=_sentence_modules,
            needs=["transformers", "torch"],
            frameworks=["transformers"],
            environment=ENVIRONMENT,
            input_roles={
                "^cache_position$": "steps",
                "past(?!_(values|time_features|observed_mask)$)|cache": "cache",
                "position_ids": "positions",
                "token_type|segment_ids": "segments",
                "_mask$": "mask",
            },
            # An export by sentence-transformers drops the first and adds the second.
            distinct_outputs=[("pooler_output", "sentence_embedding")],
        ),
        ModelLoader(
            "timm",
            "tensorparity_torch.models.timm_models",
            recognises=_needs_timm,
            needs=["timm", "torch"],
            frameworks=["timm"],
            environment=TIMM_ENVIRONMENT,
        ),
        ModelLoader(
            "torch",
            "tensorparity_torch.models.loader",
            suffixes=[".pt2"],
            needs=["torch"],
            frameworks=["torch"],
            environment=ENVIRONMENT,
            quantised_ops=["_dynamic", "int[48]"],
        ),
    ]
