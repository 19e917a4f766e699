"""The user's own checkpoint, on their own texts or ids. Everything is read and checked before a backend starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tensorparity._backends.plugins.registry import Registry
from tensorparity._execution import run
from tensorparity._execution.planning import targets
from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.selection import check_names
from tensorparity._execution.scheduling.lockstep import Lockstep
from tensorparity._judging import drawing
from tensorparity._workloads.checkpoint import memory, rows
from tensorparity._workloads.readers import arrays, checkpoint, texts, vocabulary
from tensorparity._workloads.readers.checkpoint import Checkpoint
from tensorparity._workloads.readers.columns import Columns, Text
from tensorparity_core import array_files
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.model import DIGEST_TAG, CheckpointRun, Report
from tensorparity_specs import Case, Spec
from tensorparity_specs.internal.suite import Given

TIMEOUT = 600.0  # seconds; the suite's limit is for far smaller calls
_SAMPLE = [Text("Two frameworks ran the same model in Zürich."), Text("Did they give the same answer?")]


@dataclass(frozen=True, kw_only=True)
class Request:
    model: str
    heads: int | None = None
    typed: Sequence[Text] = ()
    texts: Path | None = None
    columns: Columns = field(default_factory=Columns)
    encoding: str | None = None
    inputs: Path | None = None
    max_length: int | None = None
    vocab: Path | None = None
    lower_case: bool | None = None
    memory_gb: float | None = None


def run(
    request: Request, given: Mapping[str, Any], config: Config, registry: Registry, observer: run.Observer
) -> Report:
    """`given` holds fields of Options."""
    dtypes = list(dict.fromkeys(given.get("dtypes") or ["float32"]))
    check_names("dtype", dtypes, FLOATS)
    options = config.options({**given, "require": [], "timeout": given.get("timeout") or TIMEOUT})
    chosen = targets.resolve(registry, options.backends, options.pythons, config)
    if not options.backends:
        chosen = _one_for_each_framework(chosen)
    warnings: list[str] = []
    written = list(request.typed)
    if request.texts:
        written += texts.read(request.texts, request.columns, request.encoding, warnings.append)

    spec, budget = (
        registry.specs["bert"],
        request.memory_gb * 1e9 if request.memory_gb and request.memory_gb > 0 else memory.available(),
    )
    model = checkpoint.load(request.model, request.heads, spec, options.install, observer.announce, warnings.append)
    for dtype in dtypes:
        for name, array in model.weights.items():
            arrays.converted(name, np.abs(array).max(), dtype)
    table = _rows(request, written, model, registry.specs, warnings.append)

    digest = model.digest()
    cases = {dtype: [_case(spec, *batch, model, digest, dtype) for batch in table.batches] for dtype in dtypes}
    described = CheckpointRun(
        source=model.source,
        digest=digest,
        inputs=array_files.digest("".join(drawing.digest(ids) for _, ids in table.batches).encode()),
        layers=model.layers,
        hidden=model.size("hidden_size"),
        heads=model.settings["num_heads"],
        head=model.head,
        labels=model.labels,
        outputs=model.outputs,
        rows=len(table.widths),
    )
    engine = Lockstep(described, model, table, cases, budget, observer.announce, warnings)
    every_case = [case for group in cases.values() for case in group]
    return run.conduct(options, every_case, config, registry, observer, engine, chosen=chosen)


def _one_for_each_framework(defaults: Sequence[targets.Target]) -> list[targets.Target]:
    """A framework's second backend is for another path through some other spec, and would hold the model twice."""
    environments = [target.backend.environment for target in defaults]
    return [
        target
        for number, target in enumerate(defaults)
        if target.explicit or not target.backend.environment or target.backend.environment not in environments[:number]
    ]


def _rows(
    request: Request, written: Sequence[Text], model: Checkpoint, specs: Mapping[str, Spec], warn: Callable[[str], None]
) -> rows.Rows:
    if (request.max_length or 0) > (positions := model.size("max_position_embeddings")):
        raise UsageError(
            f"--max-length {request.max_length} is above the model's {positions} positions. Use at most that."
        )
    if not (written or request.inputs):
        written = _SAMPLE
        warn("No input was given, so two sample texts ran. Give your own with --text, --texts or --inputs.")
    table = rows.Rows()
    if written:
        words = vocabulary.load(model.files, request.vocab, request.lower_case, warn)
        table = rows.of_texts(written, words, request.max_length, model, (specs["bert"], specs["bert_tokenize"]), warn)
    if request.inputs:
        table.add(rows.read_ids(request.inputs, request.max_length, model, specs["bert"], warn), trim=False)
    return table


def _case(spec: Spec, first: int, ids: rows.Ids, model: Checkpoint, digest: str, dtype: str) -> Given:
    last = first + len(ids["input_ids"]) - 1
    tags = list(spec.tags(mask="none", activation=model.settings["activation"])) if spec.tags else []
    case = Case(f"rows-{first}-{last}" if last > first else f"row-{first}", tags=[*tags, f"{DIGEST_TAG}{digest[:12]}"])
    return Given(spec, case, dtype, values={**ids, "weights": digest, **model.settings})
