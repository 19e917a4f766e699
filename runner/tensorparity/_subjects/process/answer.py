"""What comes back from a call."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from tensorparity_specs import Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs


@dataclass(frozen=True)
class Answer:
    outcome: Literal["returned", "raised", "unsupported", "malformed"]
    outputs: Outputs = field(default_factory=dict)
    changed: list[str] = field(default_factory=list)  # the arguments that the call wrote into
    exception: str = ""
    message: str = ""
    log: str = ""
    devices: list[str] = field(default_factory=list)  # where the outputs were, as far as that is known
    kernels: list[list[str]] = field(default_factory=list)  # those that ran, each as its name and device
    compiling: list[list[str]] = field(default_factory=list)  # what ran, each with "compile", "eager" or "cause"
    must_compile: bool = False
    unclaimed: bool = False  # the function was not written for these arguments


class Died(Exception):
    """The process is gone: it crashed, or was killed for taking too long."""

    def __init__(self, status: Literal["crash", "timeout"], message: str, log: str, connection: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.log = log
        self.connection = connection  # the line to it failed, which no case is to blame for


class Subject(Protocol):
    """Whatever is judged: a backend's process, or a known mistake playing one."""

    def call(self, spec: Spec, arguments: Arguments, cotangents: Outputs | None = None) -> Answer:
        """With cotangents, the outputs are the gradients."""
