"""Everything that a user can say about a run, whether by flag, in the configuration or from Python."""

from typing import Annotated, cast

from msgspec import Meta, Struct

from tensorparity._backends.variant import AUTO, Variant
from tensorparity_reports.results.model import Precision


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
    shard: str = ""  # I/N
    device: str = AUTO
    precision: str = "full"
    require: list[str] = []
    strict: bool = False
    jobs: Annotated[int, Meta(ge=1)] | None = None
    timeout: float = 30.0
    search_time: Annotated[float, Meta(ge=0, le=1e9)] = 40.0
    install: bool = True
    findings: str | None = None
    out: str = "tensorparity-report"

    @property
    def variant(self) -> Variant:
        return Variant(device=self.device, precision=cast(Precision, self.precision))
