from pathlib import Path

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

VERSION = "0.10.2"
FLAX = "0.12.8"
# ml_dtypes 0.7.0 takes a second to import. Ports of models read their weights with safetensors.
OTHERS = [f"flax=={FLAX}", "numpy>=2,<3", "ml_dtypes!=0.7.0", "safetensors"]
LINUX = "sys_platform == 'linux'"

ENVIRONMENT = Environment(
    "jax",
    provides="flax",
    builds=[
        Build([f"jax[cuda12]=={VERSION}", *OTHERS], download_mb=3200, gpu=True, platforms=LINUX),
        Build(
            [f"jax=={VERSION}", *OTHERS],
            download_mb=200,
            platforms=f"{LINUX} or (sys_platform == 'darwin' and platform_machine == 'arm64')",
        ),
    ],
)


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [
        Backend(
            "jax",
            "tensorparity_jax.backend",
            summary=f"JAX {VERSION} with Flax {FLAX}: linen's RNN, LayerNorm and attention, under jit",
            environment=ENVIRONMENT,
            findings=Path(__file__).with_name("findings.toml"),
            witness=Path(__file__).with_name("witness.py"),
            mode="compile",
        )
    ]


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [ModelLoader("jax", "tensorparity_jax.models.loader", frameworks=["jax", "flax"], environment=ENVIRONMENT)]
