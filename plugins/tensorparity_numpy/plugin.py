"""The only module that the host imports. The others are sent to the backend's interpreter as source."""

from tensorparity import Backend, Build, Environment, ModelLoader, hookimpl

# The host's own NumPy serves, so this is built only for another version, as in -b numpy==1.26.4.
ENVIRONMENT = Environment("numpy", provides="numpy", builds=[Build(["numpy"], download_mb=20)])


@hookimpl
def tensorparity_backends() -> list[Backend]:
    summary = "Plain NumPy, in the case's dtype"
    return [Backend("numpy", "tensorparity_numpy.backend", summary=summary, environment=ENVIRONMENT, default=True)]


@hookimpl
def tensorparity_model_loaders() -> list[ModelLoader]:
    return [
        ModelLoader(
            "dump",
            "tensorparity_numpy.dumps",
            suffixes=[".npz", ".safetensors", ".npy"],
            markers=["*.npy"],
            needs=["safetensors", "ml_dtypes"],
        )
    ]
