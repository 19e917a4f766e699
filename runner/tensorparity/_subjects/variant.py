"""How a backend runs: its device, mode and precision, as one value."""

from collections.abc import Sequence
from typing import Self, get_args

from msgspec import Struct
from msgspec.structs import replace

from tensorparity_reports.results.model import BackendInfo, Mode, Precision, place

CPU, GPU = DEVICES = "cpu", "cuda"
AUTO = "auto"  # asks for every device that a backend has
PRECISIONS: tuple[Precision, ...] = ("full", "framework-default")
EAGER, COMPILE = MODES = get_args(Mode)


class Variant(Struct, frozen=True, kw_only=True):
    device: str = CPU
    mode: Mode = "eager"
    other_mode: bool = False  # that is not the backend's default one
    must_compile: bool = False  # the user asked for it, so a pass needs evidence
    compile_timeout: float = 600.0  # seconds that a call gets on top, where it may be compiling
    precision: Precision = "full"  # "full" turns TF32 off

    @classmethod
    def of(cls, ran: BackendInfo, compile_timeout: float) -> Self:
        """The variant in which a stored run had this backend."""
        return cls(
            device=ran.device,
            mode=ran.mode,
            other_mode=ran.other_mode,
            must_compile=ran.other_mode and ran.mode == COMPILE,
            compile_timeout=compile_timeout,
            precision=ran.precision,
        )

    @property
    def place(self) -> str:
        return place(self.device, self.mode, self.other_mode)

    @property
    def switch(self) -> str:
        """The backend's function that gives this mode. Its default mode needs none."""
        return f"{self.mode}_function" if self.other_mode else ""

    @property
    def on_gpu(self) -> bool:
        return self.device == GPU

    @property
    def at_full_precision(self) -> bool:
        return self.precision == "full"

    def with_full_precision(self) -> Self:
        return replace(self, precision="full")

    def first(self) -> Self:
        """The variant to start with. Only a running backend can say which devices it has."""
        return replace(self, device=CPU) if self.device == AUTO else self

    def on(self, devices: Sequence[str]) -> list[Self]:
        """The variants that this one asks for, of a backend that has these devices."""
        if self.device != AUTO:
            return [self]
        return [replace(self, device=device) for device in DEVICES if device in devices] or [self.first()]

    def others(self, devices: Sequence[str]) -> list[Self]:
        """Those that follow the first."""
        return [variant for variant in self.on(devices) if variant != self.first()]
