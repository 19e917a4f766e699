"""A source and its targets. They are loaded and called once before the run begins, so bad input costs no report."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import MappingProxyType

from tensorparity._execution.planning.config import Config
from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.selection import check_names
from tensorparity._execution.scheduling.threads import Threads
from tensorparity._execution.workload import NO_SELECTION, Announce, Request, Workload
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.environments import interpreters
from tensorparity._subjects.models.binding import describe
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.backend import BackendProcess
from tensorparity._subjects.process.live import LiveModel
from tensorparity._subjects.process.model import Arrays
from tensorparity._subjects.target import Target
from tensorparity._subjects.variant import EAGER, Variant
from tensorparity._workloads.models import gradients, inputs, naming, settings, tokens
from tensorparity._workloads.models.candidate import Candidate, check_dump
from tensorparity._workloads.models.case_run import RunSetting
from tensorparity._workloads.models.cases import FIRST, ModelCase
from tensorparity._workloads.models.finding import Finder
from tensorparity._workloads.models.planning import Planner
from tensorparity._workloads.models.vocabulary import TokenTexts
from tensorparity._workloads.models.workload import ModelWorkload
from tensorparity._workloads.readers.hub import HubFiles, is_hub_name
from tensorparity_core.array_files import ArrayStore
from tensorparity_core.dtypes import FLOATS
from tensorparity_core.errors import UsageError
from tensorparity_core.text import count, listed
from tensorparity_reports.results import inputs_file
from tensorparity_reports.results.compared import ModelRun
from tensorparity_reports.results.coverage import Gap


@dataclass(kw_only=True)
class ModelRequest(Request):
    command = "compare"
    defaults = MappingProxyType({**NO_SELECTION, "backends": [], "timeout": 600.0})
    resumable = False  # a model's file may read its weights from anywhere, so nothing says that they are unchanged

    source: object  # a word as on the command line, or a live model
    others: Sequence[object] = ()  # none: the source is its own target
    given: inputs.InputFlags = field(default_factory=inputs.InputFlags)
    hosts: Sequence[str] = ()  # [NAME=]HOST, for targets that run behind ssh
    min_snr: float | None = None
    trace: bool = False
    gradients: Sequence[str] | None = None  # the inputs whose gradients are checked, where none means all that float
    is_kernel: bool = False  # the caller gave tensors of their own, which are varied as a kernel's are
    skipped: Collection[str] = ()  # the names of variations
    _models: list[Target] = field(default_factory=list, init=False)
    _warnings: list[str] = field(default_factory=list, init=False)

    def targets(self, registry: Registry, config: Config, options: Options, announce: Announce) -> list[Target]:
        check_names("dtype", options.dtypes, FLOATS)
        if self.min_snr is not None and not math.isfinite(self.min_snr):
            raise UsageError("--min-snr takes a number of decibels, such as 20.")
        if self.gradients is not None and options.modes and EAGER not in options.modes:
            raise UsageError("Gradients are checked in eager mode only. Add --mode eager, or leave --gradients out.")
        inputs_file.check(Path(options.out), self.given.file)
        self._read = self.given.read(self._warnings.append)

        with_preprocessing = self.given.needs_encoding or any(naming.may_tokenise(own, registry) for own in self.others)
        on_the_hub = partial(HubFiles, download=options.install, announce=announce)
        finder = Finder(list(registry.loaders.values()), on_the_hub, with_preprocessing)
        seed = None if self.others else options.seed
        self._models = naming.resolve(self._given_models, self.hosts, registry, config, options, finder, seed)
        return self._models[1:]

    @property
    def _given_models(self) -> list[object]:
        return [self.source, *(self.others or [self.source])]

    def variants(self, options: Options, target: Target) -> list[Variant]:
        """A loaded model changes its mode between calls, so its modes are cases."""
        return [options.variant]

    def workload(self, options: Options, registry: Registry, announce: Announce) -> Workload:
        with ExitStack() as processes:
            models = self._load(options, registry, announce, processes)
            for target in models[1:]:
                settings.refuse_another_model(models[0], target)
            gradients.refuse_unable(models if self.gradients is not None else ())
            sets, origin = self._read.sets(models, options.seed, self._warnings.append)
            own = {FIRST if not number else f"{FIRST}-{number + 1}": values for number, values in enumerate(sets)}
            source = ModelOracle(models[0], self.is_kernel, announce)
            candidates = [Candidate(loaded, converts=bool(options.dtypes)) for loaded in models[1:]]
            dtypes = list(dict.fromkeys(options.dtypes or [candidate.dtype for candidate in candidates]))
            modes = list(dict.fromkeys(options.modes or [EAGER]))

            if (answer := source.begin(sets[0], origin)) is not None:
                recorded = source.loaded.side.description.recorded
                if recorded:
                    check_dump(models[0].word, answer, sets[0])
                    own = {FIRST: sets[0]}
                for candidate in candidates:
                    first = ModelCase(FIRST, sets[0], dtypes[0] if options.dtypes else candidate.dtype, modes[0])
                    candidate.begin(first, answer, models[0].word, recorded)
                    settings.refuse_other_weights(models[0], candidate.loaded)
            by_dtype = Planner(
                source=source,
                candidates=candidates,
                own=own,
                dtypes=dtypes,
                modes=modes,
                seed=options.seed,
                is_kernel=self.is_kernel,
                wanted=self.gradients,
                skipped=self.skipped,
            ).by_dtype()
            tokenised = self._tokenised(source, candidates)
            for dtype, cases in by_dtype.items() if tokenised else ():
                after_the_first = 1 + next(n for n, case in enumerate(cases) if isinstance(case, ModelCase))
                of_tokens = ModelCase(tokens.CASE, {}, dtype, modes[0], derived=True)
                cases.insert(after_the_first, tokenised if isinstance(tokenised, Gap) else of_tokens)
            planned = [case for cases in by_dtype.values() for case in cases if isinstance(case, ModelCase)]
            more = f", and {count(len(own) - 1, 'more set')}," if len(own) > 1 else ""
            described = ModelRun(
                source=models[0].word,
                python=models[0].python,
                versions=source.versions,
                inputs=f"{describe(sets[0]) or 'inputs'}{more} {origin}",
                notes=list(dict.fromkeys(self._notes(options, models, candidates, sets[0]))),
            )
            setting = RunSetting(
                source=source,
                untried={dtype: [gap for gap in own if isinstance(gap, Gap)] for dtype, own in by_dtype.items()},
                min_snr=self.min_snr,
                own_target=not self.others,
                drawn=origin.startswith(inputs.DRAWN),
                store=ArrayStore(Path(options.out)),
                announce=announce,
                tokenised=None if isinstance(tokenised, Gap) else tokenised,
                is_kernel=self.is_kernel,
                trace=self.trace,
                vocabulary=TokenTexts(self._repository(options, announce)),
            )
            warnings = list(dict.fromkeys(self._warnings))
            return ModelWorkload(planned, warnings, described, candidates, setting, processes.pop_all())

    def _repository(self, options: Options, announce: Announce) -> HubFiles | None:
        """The source's, if it is on the Hub and more of it may be fetched."""
        if options.install and isinstance(self.source, str) and is_hub_name(self.source):
            return HubFiles(self.source, download=True, announce=announce)
        return None

    def _tokenised(self, source: ModelOracle, candidates: Sequence[Candidate]) -> tokens.Tokenised | Gap | None:
        if source.death or not (self.others and any(own.loaded.side.can("token_ids") for own in candidates)):
            return None
        return tokens.of_source(source.loaded.side, [text.first for text in self._read.texts])

    def source_alone(self, options: Options, registry: Registry) -> tuple[Loaded, Arrays]:
        """The loaded source and its first inputs, for a caller who judges no target."""
        with ExitStack() as processes:
            loaded = self._prepared(0, options, registry, print)
            processes.callback(loaded.close)
            loaded.load()
            sets, _ = self._read.sets([loaded], options.seed, print)
            processes.pop_all()
        return loaded, sets[0]

    def _load(self, options: Options, registry: Registry, announce: Announce, processes: ExitStack) -> list[Loaded]:
        """Side by side, since importing a framework takes one core."""
        models = [self._prepared(place, options, registry, announce) for place in range(len(self._models))]
        for loaded in models:
            processes.callback(loaded.close)
        announce(f"Loading {listed(loaded.word for loaded in models)}")
        threads = Threads(options.jobs or len(models))
        try:
            threads.map(Loaded.load, models)
        finally:
            threads.stopped = True
        return models

    def _prepared(self, place: int, options: Options, registry: Registry, announce: Announce) -> Loaded:
        """One of the models, with its interpreter found but not started."""
        target, given = self._models[place], self._given_models[place]
        word, variant = target.arguments[0], options.variant.first() if place else Variant()
        try:
            launch = interpreters.prepare(target, registry.specs, options.install, announce)
        except UsageError as error:
            raise UsageError(f"{word} cannot be set up. {error}") from error
        if isinstance(given, str) or launch.model is None:
            return Loaded(word, launch, variant, partial(BackendProcess, launch, specs={}, timeout=options.timeout))
        if variant.on_gpu:
            raise UsageError(f"{word} is a live object, and those run on the CPU. Give a file that builds it.")
        return Loaded(word, launch, variant, partial(LiveModel, given, launch.model))

    def _notes(
        self,
        options: Options,
        models: Sequence[Loaded],
        candidates: Sequence[Candidate],
        first: Arrays,
    ) -> Iterator[str]:
        for loaded in models:
            description = loaded.side.description
            remarks = [*description.notes, *([] if description.recorded else loaded.side.binding(first).notes)]
            yield from (f"{loaded.word} {remark}" for remark in remarks)
        for candidate in candidates:
            yield from settings.notes(models[0], candidate.loaded)
            if candidate.dtype != "float32" and not options.dtypes:
                yield f"{candidate.loaded.word} declares {candidate.dtype}, and is judged by that dtype's noise."
        if not (self.others or self.hosts or options.dtypes or options.modes or options.variant.on_gpu):
            yield "With no target, add --dtype float16, --mode compile or --device cuda to ask whether that is safe."
