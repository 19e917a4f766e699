"""How a backend runs: its device, mode and precision, as one value."""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from tensorparity_reports.results.model import Precision

CPU, GPU = DEVICES = "cpu", "cuda"
AUTO = "auto"  # asks for every device that a backend has
PRECISIONS: tuple[Precision, ...] = ("full", "framework-default")


class Variant(Struct, frozen=True, kw_only=True):
    device: str = CPU
    mode: str = "eager"  # how its functions are executed; no backend has another mode yet
    precision: Precision = "full"  # "full" turns TF32 off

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
