"""The user's own checkpoint, on their own texts or ids. Everything is read and checked before a backend starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType

import numpy as np

from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.selection import check_names
from tensorparity._execution.planning.targets import whole_model
from tensorparity._execution.workload import NO_SELECTION, Announce, Request, Workload
from tensorparity._oracles import drawing
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.target import Target
from tensorparity._workloads.checkpoint import memory, rows
from tensorparity._workloads.checkpoint.batch import Batch
from tensorparity._workloads.checkpoint.readers import checkpoint, vocabulary
from tensorparity._workloads.checkpoint.readers.checkpoint import Checkpoint
from tensorparity._workloads.checkpoint.workload import CheckpointWorkload
from tensorparity._workloads.readers import arrays, texts
from tensorparity._workloads.readers.columns import Columns, Text
from tensorparity_core import array_files
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.model import DIGEST_TAG, CheckpointRun
from tensorparity_specs import Case, Spec
from tensorparity_specs.internal.evaluation import Resident

_SAMPLE = [Text("Two frameworks ran the same model in Zürich."), Text("Did they give the same answer?")]


@dataclass(frozen=True, kw_only=True)
class CheckpointRequest(Request):
    command = "bert"
    defaults = MappingProxyType({**NO_SELECTION, "timeout": 600.0})  # the suite's limit is for far smaller calls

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

    def targets(self, registry: Registry, config: Config, options: Options, announce: Announce) -> list[Target]:
        """A framework's second default backend differs in another spec only, and would hold the model twice."""
        loaded_here = (".safetensors", ".npz")
        suffixes = {suffix for loader in registry.loaders.values() for suffix in loader.suffixes}.difference(
            loaded_here
        )
        if Path(self.model).suffix.lower() in suffixes:
            raise whole_model(self.model)
        resolved = super().targets(registry, config, options, announce)
        if options.backends:
            return resolved
        environments = [target.backend.environment for target in resolved]
        return [
            target
            for number, (target, environment) in enumerate(zip(resolved, environments, strict=True))
            if target.explicit or not environment or environment not in environments[:number]
        ]

    def workload(self, options: Options, registry: Registry, announce: Announce) -> Workload:
        specs = registry.specs
        dtypes = list(dict.fromkeys(options.dtypes or ["float32"]))
        check_names("dtype", dtypes, FLOATS)
        warnings: list[str] = []
        written = list(self.typed)
        if self.texts:
            written += texts.read(self.texts, self.columns, self.encoding, warnings.append)

        spec = specs["bert"]
        budget = self.memory_gb * 1e9 if self.memory_gb else memory.available()
        model = checkpoint.load(self.model, self.heads, spec, options.install, announce, warnings.append)
        for dtype in dtypes:  # a weight that does not fit a dtype is refused now
            for name, array in model.weights.items():
                arrays.converted(name, np.abs(array).max(), dtype)
        table = _rows(self, written, model, specs, warnings.append)

        digest = model.digest()
        cases = [_case(spec, first, ids, model, digest, dtype) for dtype in dtypes for first, ids in table.batches]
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
        return CheckpointWorkload(cases, warnings, described, model, table, specs["bert_tokenize"], budget, announce)


def _rows(
    request: CheckpointRequest,
    written: Sequence[Text],
    model: Checkpoint,
    specs: Mapping[str, Spec],
    warn: Callable[[str], None],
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


def _case(spec: Spec, first: int, ids: rows.Ids, model: Checkpoint, digest: str, dtype: str) -> Batch:
    last = first + len(ids["input_ids"]) - 1
    tags = list(spec.tags(mask="none", activation=model.settings["activation"])) if spec.tags else []
    case = Case(f"rows-{first}-{last}" if last > first else f"row-{first}", tags=[*tags, f"{DIGEST_TAG}{digest[:12]}"])
    values = {**ids, "weights": digest, **model.settings}
    return Batch(spec, case, dtype, values=values, first_row=first, checkpoint=model, weights=Resident(model.weights))
