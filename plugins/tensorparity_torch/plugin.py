from pathlib import Path

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

VERSION = "2.13.0"
# None of these depends on torch, so they suit any version of it. `compare` loads Hugging Face models with the last two.
OTHERS = ["numpy>=2,<3", "tokenizers==0.23.3", "transformers==5.27.1", "pillow"]
LINUX = "sys_platform == 'linux'"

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
        Build(
            [f"torch=={VERSION}", *OTHERS],
            download_mb=110,
            platforms="sys_platform == 'darwin' and platform_machine == 'arm64'",
        ),
    ],
)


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
            needs=["transformers", "torch"],
            frameworks=["transformers"],
            environment=ENVIRONMENT,
            input_roles={
                "^cache_position$": "steps",
                "past|cache": "cache",
                "position_ids": "positions",
                "token_type|segment_ids": "segments",
                "_mask$": "mask",
            },
            # An export by sentence-transformers drops the first and adds the second.
            distinct_outputs=[("pooler_output", "sentence_embedding")],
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
