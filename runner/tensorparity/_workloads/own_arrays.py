"""One spec on the user's own arguments, judged like any case."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.selection import check_names
from tensorparity._execution.workload import NO_SELECTION, Announce, Request, Workload
from tensorparity._oracles import drawing
from tensorparity._oracles.batching import Batches
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._workloads.readers import arrays
from tensorparity._workloads.readers.arguments import Signature
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed
from tensorparity_reports.results.model import DIGEST_TAG
from tensorparity_specs import Arithmetic, Case, Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import forward, named
from tensorparity_specs.internal.suite import Given


@dataclass(frozen=True)
class OwnArraysRequest(Request):
    """The spec is the options' only one."""

    command = "check"
    defaults = NO_SELECTION

    file: Path | None
    assignments: Sequence[str]
    gradients: bool

    def workload(self, options: Options, registry: Registry, announce: Announce) -> Workload:
        specs = registry.specs
        check_names("spec", options.specs, specs)
        if len(options.specs) > 1:
            raise UsageError(f"That file defines {listed(options.specs)}, and check takes one spec. Split the file.")
        spec, dtypes = specs[options.specs[0]], list(dict.fromkeys(options.dtypes))
        signature, warnings = Signature(spec), list[str]()
        check_names(f"dtype of {spec.name}", dtypes, signature.dtypes)
        if self.gradients and not spec.gradients:
            raise UsageError(f"{spec.name} has no gradient. Leave --gradients out.")
        gathered = signature.gather(arrays.read(self.file) if self.file else {}, self.assignments, warnings.append)

        cases: list[Given] = []
        for dtype in dtypes or [signature.own_dtype(gathered)]:
            arguments = signature.in_dtype(gathered, dtype)
            if not dtypes and (changed := signature.converted(gathered, arguments)):
                warnings.append(f"The check runs in {dtype}, to which it converts {listed(changed)}.")
            if problem := next(_problems(spec, arguments, self.gradients), None):
                raise UsageError(f"These are not valid arguments of {spec.name}: {problem}. Mend that, and run again.")
            cases += self._cases(spec, arguments, dtype)
        return Workload(cases=cases, warnings=warnings)

    def _cases(self, spec: Spec, arguments: Arguments, dtype: str) -> Iterator[Given]:
        stem = re.sub(r"\W+", "-", self.file.stem).strip("-")[:40] if self.file else ""
        name = f"own-{stem}" if stem else "own"
        tags = [f"{DIGEST_TAG}{drawing.digest(arguments)[:12]}"]
        yield Given(spec, Case(name, tags=tags), dtype, values=arguments)
        if self.gradients and "float" in dtype:
            yield Given(spec, Case(f"grad-{name}", kind="gradient", tags=tags), dtype, values=arguments)


def _problems(spec: Spec, arguments: Arguments, gradients: bool) -> Iterator[str]:
    yield from spec.domain(**arguments) if spec.domain else ()
    try:
        for batch in Batches(spec, arguments):
            yield from _not_finite(spec, batch, gradients)
    except Exception as error:  # a spec without a domain says so only by failing
        shapes = [f"{name} {list(value.shape)}" for name, value in arguments.items() if isinstance(value, np.ndarray)]
        yield f"with {listed(shapes, 12)}, its reference raises {type(error).__name__}: {error}"


def _not_finite(spec: Spec, arguments: Arguments, gradients: bool) -> Iterator[str]:
    """Agreeing on NaN would prove nothing, and frameworks differ on what infinity becomes."""
    values, layouts = forward(spec.reference, arguments)(Arithmetic()), named(spec.outputs(**arguments))
    for name, layout in layouts.items():
        if spec.exact or name not in values:
            continue
        spoiled = ~np.isfinite(values[name])
        if (spoiled & (True if layout.judged is None else layout.judged)).any():
            yield "the exact result holds NaN or infinity, so there is nothing to compare. Look for them in the inputs"
        if gradients and spoiled.any():
            yield "a part of the result has no standard answer, so its gradient has none. Leave --gradients out"
