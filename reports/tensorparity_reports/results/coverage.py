"""What a result has judged, and what it has not. As in model.py, a field is never removed or redefined."""

from typing import Literal

from msgspec import Struct


class Gap(Struct, frozen=True, omit_defaults=True):
    """Something that was not judged. A hole is a gap that keeps the result from passing."""

    part: Literal["case", "output", "elements", "check"]
    name: str  # of the case, the output or the check
    reason: str
    hole: bool
    elements: int = 0  # how many, where the part is elements


class Coverage(Struct, frozen=True):
    outputs: list[str]  # those that were judged
    elements: int  # how many of theirs
    gaps: list[Gap]  # the first result of a model's target also lists the cases that it was not given

    @property
    def holes(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.hole]
