import sys
from pathlib import Path

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

VERSION = "3.3.1"
# Paddle imports setuptools, but asks for it only on Python 3.12 and later.
REQUIREMENTS = [f"paddlepaddle=={VERSION}", "numpy>=2,<3", "setuptools"]

ENVIRONMENT = Environment(
    "paddle",
    provides="paddle",
    builds=[
        Build(REQUIREMENTS, download_mb=230, platforms="sys_platform == 'linux' and platform_machine == 'x86_64'"),
        Build(REQUIREMENTS, download_mb=130, platforms="sys_platform == 'darwin' and platform_machine == 'arm64'"),
    ],
    python="3.13" if sys.version_info >= (3, 14) else None,  # the newest that has a wheel
    why_no_gpu=(
        "Paddle 3's GPU build is on Paddle's own index, not on PyPI. "
        "Install paddlepaddle-gpu from there, and name that interpreter with --python."
    ),
)


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [
        Backend(
            name,
            f"tensorparity_paddle.{module}",
            summary=f"PaddlePaddle {VERSION}: {gru}, scaled_dot_product_attention, TransformerEncoderLayer",
            environment=ENVIRONMENT,
            findings=Path(__file__).with_name("findings.toml"),
            default=True,
        )
        for name, module, gru in [("paddle", "fused", "nn.GRU"), ("paddle-cells", "cells", "nn.RNN over nn.GRUCell")]
    ]


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [ModelLoader("paddle", "tensorparity_paddle.models.loader", frameworks=["paddle"], environment=ENVIRONMENT)]
