"""Everything that a user can say about a run, whether by flag, in the configuration or from Python."""

from typing import Annotated, cast

from msgspec import Meta, Struct
from msgspec.structs import replace

from tensorparity._subjects.variant import AUTO, COMPILE, MODES, Variant
from tensorparity_reports.results.model import Mode, Precision


class Selection(Struct, frozen=True, kw_only=True):
    """Specs and families add up; dtypes and the keyword expression narrow them. Empty means all."""

    specs: list[str] = []
    families: list[str] = []
    keyword: str = ""
    dtypes: list[str] = []
    seed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    examples: Annotated[int, Meta(ge=0)] = 0


class Options(Selection, frozen=True, kw_only=True):
    backends: list[str] = []
    pythons: list[str] = []  # NAME=PATH
    quick: bool = False
    shard: str = ""  # I/N
    device: str = AUTO
    modes: list[str] = []  # empty: each backend's default
    precision: str = "full"
    require: list[str] = []
    strict: bool = False
    jobs: Annotated[int, Meta(ge=1)] | None = None
    timeout: float = 30.0
    compile_timeout: float = Variant().compile_timeout
    search_time: Annotated[float, Meta(ge=0, le=1e9)] = 40.0
    install: bool = True
    findings: str | None = None
    out: str = "tensorparity-report"

    @property
    def variant(self) -> Variant:
        """Whatever the mode."""
        precision = cast(Precision, self.precision)
        return Variant(device=self.device, precision=precision, compile_timeout=self.compile_timeout)

    def variants(self, default: Mode) -> list[Variant]:
        """One for each mode, of a backend with this default."""
        asked = [mode for mode in MODES if mode in self.modes]
        return [
            replace(self.variant, mode=mode, other_mode=mode != default, must_compile=bool(asked) and mode == COMPILE)
            for mode in asked or [default]
        ]
