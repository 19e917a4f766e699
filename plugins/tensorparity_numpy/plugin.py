"""The only module that the host imports. The others are sent to the backend's interpreter as source."""

from tensorparity import Backend, Build, Environment, hookimpl

# The host's own NumPy serves, so this is built only for another version, as in -b numpy==1.26.4.
ENVIRONMENT = Environment("numpy", provides="numpy", builds=[Build(["numpy"], download_mb=20)])


@hookimpl
def tensorparity_backends() -> list[Backend]:
    summary = "Plain NumPy, in the case's dtype"
    return [Backend("numpy", "tensorparity_numpy.backend", summary=summary, environment=ENVIRONMENT, default=True)]
