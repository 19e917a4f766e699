"""One spec on the user's own arguments, judged like any case."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorparity._backends.plugins.registry import Registry
from tensorparity._execution import run
from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.selection import check_names
from tensorparity._execution.workload import Engine
from tensorparity._judging import drawing
from tensorparity._workloads.readers import arrays
from tensorparity._workloads.readers.arguments import Signature
from tensorparity_core.errors import UsageError
from tensorparity_core.text import listed
from tensorparity_reports.results.model import DIGEST_TAG, Report
from tensorparity_specs import Arithmetic, Case, Spec
from tensorparity_specs._spec import Arguments
from tensorparity_specs.internal.evaluation import forward, named
from tensorparity_specs.internal.suite import Given


def check(
    name: str,
    file: Path | None,
    assignments: Sequence[str],
    gradients: bool,
    given: Mapping[str, Any],
    config: Config,
    registry: Registry,
    observer: run.Observer,
) -> Report:
    """`given` holds fields of Options."""
    check_names("spec", [name], registry.specs)
    signature, warnings = Signature(spec := registry.specs[name]), list[str]()
    dtypes = list(dict.fromkeys(given.get("dtypes") or ()))
    check_names(f"dtype of {name}", dtypes, signature.dtypes)
    if gradients and not spec.gradients:
        raise UsageError(f"{name} has no gradient. Leave --gradients out.")
    gathered = signature.gather(arrays.read(file) if file else {}, assignments, warnings.append)

    cases = []
    label = "own" + (f"-{stem}" if file and (stem := re.sub(r"\W+", "-", file.stem).strip("-")[:40]) else "")
    for dtype in dtypes or [signature.own_dtype(gathered)]:
        arguments = signature.in_dtype(gathered, dtype)
        if not dtypes and (changed := signature.converted(gathered, arguments)):
            warnings.append(f"The check runs in {dtype}, to which it converts {listed(changed)}.")
        if problem := next(_problems(spec, arguments, gradients), None):
            raise UsageError(f"These are not valid arguments of {name}: {problem}. docs/specs.md describes them.")
        tags = [f"{DIGEST_TAG}{drawing.digest(arguments)[:12]}"]
        cases.append(Given(spec, Case(label, tags=tags), dtype, values=arguments))
        if gradients and "float" in dtype:
            cases.append(Given(spec, Case(f"grad-{label}", kind="gradient", tags=tags), dtype, values=arguments))
    options = config.options({**given, "require": []})
    return run.conduct(options, cases, config, registry, observer, Engine(warnings))


def _problems(spec: Spec, arguments: Arguments, gradients: bool) -> Iterator[str]:
    yield from spec.domain(**arguments) if spec.domain else ()
    try:
        values, layouts = forward(spec.reference, arguments)(Arithmetic()), named(spec.outputs(**arguments))
    except Exception as error:  # a spec without a domain says so only by failing
        shapes = [f"{name} {list(value.shape)}" for name, value in arguments.items() if isinstance(value, np.ndarray)]
        yield f"with {listed(shapes, 12)}, its reference raises {type(error).__name__}: {error}"
        return
    for name, layout in layouts.items() if not spec.exact else ():
        if name not in values:
            continue
        # Agreeing on NaN would prove nothing, and frameworks differ on what infinity becomes.
        spoiled = ~np.isfinite(values[name])
        if (spoiled & (True if layout.judged is None else layout.judged)).any():
            yield "the exact result holds NaN or infinity, so there is nothing to compare. Look for them in the inputs"
        if gradients and spoiled.any():
            yield "a part of the result has no standard answer, so its gradient has none. Leave --gradients out"
