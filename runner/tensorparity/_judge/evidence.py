"""Where and how a call was computed. Frameworks fall back silently, so right values alone are no pass
for a GPU or a compiler."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from tensorparity._subjects.process.answer import Answer
from tensorparity_core.text import listed
from tensorparity_reports.results.coverage import Gap
from tensorparity_reports.results.model import Mode, Route


@dataclass(frozen=True)
class Evidence:
    output_device: str | None = None
    route: Route | None = None
    kernels: tuple[str, ...] = ()
    doubt: str = ""  # why a right answer is no pass on this device or in this mode
    mode: Mode | None = None

    @property
    def gaps(self) -> list[Gap]:
        return [Gap("check", "device and mode", self.doubt, True)] if self.doubt else []

    @property
    def kernels_id(self) -> str | None:
        return hashlib.sha256("\n".join(self.kernels).encode()).hexdigest()[:10] if self.kernels else None


def weigh(answer: Answer, device: str, native: Sequence[str]) -> Evidence:
    """`native` holds patterns for the spec's own kernels."""
    if answer.outcome != "returned":
        return Evidence()
    found = _of_device(answer, device, native)
    if not (answer.compiling or answer.must_compile):
        return replace(found, mode="eager")
    if doubt := _why_not_compiled(answer):
        return replace(found, route="eager", doubt=found.doubt or doubt, mode="compile")
    return replace(found, route=found.route or "compiled", mode="compile")


def _why_not_compiled(answer: Answer) -> str:
    ran = {kind: [name for name, own in answer.compiling if own == kind] for kind in ("compile", "eager", "cause")}
    if ran["eager"]:
        return f"{listed(ran['eager'], 3)} fell back to eager{''.join(f' at {cause}' for cause in ran['cause'][:1])}"
    return "" if ran["compile"] else "nothing shows that compiled code ran; for another compiler, add `trace_compiling`"


def _of_device(answer: Answer, device: str, native: Sequence[str]) -> Evidence:
    output_device = "cpu" if "cpu" in answer.devices else next(iter(answer.devices), None)
    kernels = tuple(name if where == device else f"{name} ({where})" for name, where in answer.kernels)
    route = _route(tuple(name for name, _ in answer.kernels), tuple(native)) if kernels else None
    if device == "cpu":
        return Evidence(output_device, route, kernels)
    strayed = [name for name, where in answer.kernels if where != device]
    if strayed:
        return Evidence(output_device, "fallback", kernels, f"fell back to the CPU, in {listed(strayed)}")
    if output_device == "cpu":
        return Evidence(output_device, "fallback", kernels, "fell back to the CPU, where its outputs are")
    if not kernels and output_device is None:
        return Evidence(doubt="nothing shows that the GPU did the work; define device_of_output or trace_kernels")
    return Evidence(output_device, route, kernels)


@lru_cache(maxsize=1024)
def _route(kernels: tuple[str, ...], native: tuple[str, ...]) -> Route:
    return "native" if any(fnmatchcase(name, pattern) for name in kernels for pattern in native) else "generic"
