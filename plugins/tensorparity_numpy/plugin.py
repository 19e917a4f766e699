"""The only module that the host imports. The others are sent to the backend's interpreter as source."""

from tensorparity import Backend, hookimpl


@hookimpl
def tensorparity_backends() -> list[Backend]:
    return [Backend("numpy", "tensorparity_numpy.backend", summary="Plain NumPy, in the case's dtype", default=True)]
