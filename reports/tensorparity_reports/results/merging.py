"""Several run folders as one: shards of a suite, or backends that ran on different machines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tensorparity_core.array_files import ArrayStore
from tensorparity_core.errors import UsageError
from tensorparity_core.text import count, listed
from tensorparity_reports.results import own_findings, pairs, run_folder
from tensorparity_reports.results.compared import ModelOutcome, ModelRun
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import FORMAT, BackendInfo, CheckpointRun, Report, Result, release
from tensorparity_reports.results.own_findings import OwnFindings

_Versions = tuple[tuple[str, str], ...]


class _Answer(NamedTuple):
    result: Result
    backend: BackendInfo
    folder: Path
    interrupted: bool
    outcome: ModelOutcome | None


def merge(folders: Sequence[Path], out: Path, own: OwnFindings, strict: bool, render: run_folder.Render) -> Report:
    """Writes the merged run to `out`, which may be one of the folders."""
    distinct = {folder.resolve(): folder for folder in folders}.values()
    reports = {folder: own_findings.applied(run_folder.load(folder), own) for folder in distinct}
    thresholds = {report.threshold for report in reports.values()}
    if len(thresholds) > 1:
        raise UsageError(
            f"These runs were judged by different thresholds ({listed(f'{t:g}' for t in sorted(thresholds))}). "
            "Repeat them with one version of tensorparity."
        )
    checkpoint = _checkpoint(list(reports.values()))
    if len(sources := {report.model.source: 0 for report in reports.values() if report.model}) > 1:
        raise UsageError(f"These runs compare different sources ({listed(sources)}). Keep them apart.")
    logits = {name: rows for folder in reports for name, rows in run_folder.read_logits(folder).items()}
    renamed, warnings = _tell_versions_apart(list(reports.values()))
    answers = defaultdict(list)
    for folder, report in zip(reports, renamed, strict=True):
        backends = {backend.key: backend for backend in report.backends}
        outcomes = {outcome.key: outcome for outcome in report.model.outcomes} if report.model else {}
        for r in report.results:
            answers[r.key].append(_Answer(r, backends[r.key[:2]], folder, report.interrupted, outcomes.get(r.key)))
    chosen = [max(candidates, key=_precedence) for candidates in answers.values()]
    results = [answer.result for answer in chosen]
    warnings += [*_disagreements(list(answers.values())), *_different_inputs(results), *_different_seeds(results)]

    with run_folder.claim(out, logits=bool(checkpoint)):
        try:
            _copy_arrays(chosen, out)
            merged = _combined(renamed, chosen, warnings, ArrayStore(out))
            merged = replace(merged, strict=strict or merged.strict)
            run_folder.write_logits(out, logits if checkpoint else None)
            run_folder.write(out, merged, render)
        except OSError as error:
            raise UsageError(f"Cannot write to {out}: {error}. Free space or change --out.") from error
    return merged


def _precedence(answer: _Answer) -> tuple[object, ...]:
    """Of two results for one case, a failure is never the one dropped, and one that ran beats one that did not."""
    result = answer.result
    available = answer.backend.state != "unavailable"
    ran = result.status not in ("unsupported", "not_run")
    worst = result.failed, result.unexpected, result.status == "inconclusive"
    return available, result.status != "not_run", ran, worst, -result.seed, result.error_ratio or 0.0


def _copy_arrays(chosen: Sequence[_Answer], out: Path) -> None:
    wanted: dict[str | None, Path] = {}
    for result, _, folder, _, outcome in chosen:
        names = result.expected, result.outputs, result.inputs if result.failed else None
        wanted |= dict.fromkeys([*names, outcome.arrays if outcome else None], folder)
    for name, folder in wanted.items():
        if name:
            ArrayStore(out).put(ArrayStore(folder).get(name))


def _combined(reports: Sequence[Report], chosen: Sequence[_Answer], warnings: list[str], store: ArrayStore) -> Report:
    shards = grouped((backend for report in reports for backend in report.backends), by=lambda backend: backend.key)
    missed = [answer for answer in chosen if answer.result.status == "not_run"]
    blocked = {a.result.key[:2]: a.backend for a in missed if a.backend.state == "failed"}
    inherited = [warning for report in reports for warning in report.warnings]
    position = {key: number for number, key in enumerate(shards)}
    results = sorted((answer.result for answer in chosen), key=lambda result: position[result.key[:2]])
    return Report(
        generator=GENERATOR,
        format=FORMAT,
        backends=[_backend(infos, blocked.get(key)) for key, infos in shards.items()],
        results=results,
        pairs=pairs.measure(results, store),
        created=max(report.created for report in reports),
        seconds=sum(report.seconds for report in reports),
        threshold=reports[0].threshold,
        interrupted=any(answer.interrupted for answer in missed),
        required=list(dict.fromkeys(spec for report in reports for spec in report.required)),
        shards=sorted({shard for report in reports for shard in report.shards}),
        specs=list({spec.name: spec for report in reports for spec in report.specs}.values()),
        causes=list({(cause.spec, cause.name): cause for report in reports for cause in report.causes}.values()),
        findings=list({finding.id: finding for report in reports for finding in report.findings}.values()),
        kernels={key: names for report in reports for key, names in report.kernels.items()},
        checkpoint=_checkpoint(reports),
        warnings=list(dict.fromkeys([*warnings, *inherited])),
        findings_file=next((report.findings_file for report in reports if report.findings_file), ""),
        own_findings=list(dict.fromkeys(name for report in reports for name in report.own_findings)),
        strict=any(report.strict for report in reports),
        asked=list(dict.fromkeys(spec for report in reports for spec in report.asked)),
        narrowed_by=list(dict.fromkeys(setting for report in reports for setting in report.narrowed_by)),
        merged=True,
        model=_model(reports, chosen),
    )


def _model(reports: Sequence[Report], chosen: Sequence[_Answer]) -> ModelRun | None:
    runs = [report.model for report in reports if report.model]
    if not runs:
        return None
    return replace(
        runs[0],
        inputs="; ".join(dict.fromkeys(run.inputs for run in runs)),
        notes=list(dict.fromkeys(note for run in runs for note in run.notes)),
        outcomes=[answer.outcome for answer in chosen if answer.outcome],
    )


def _checkpoint(reports: Sequence[Report]) -> CheckpointRun | None:
    runs = [report.checkpoint for report in reports if report.checkpoint]
    if len({(run.digest, run.inputs) for run in runs}) > 1:
        raise UsageError("These runs are of different checkpoints or texts, whose rows would mix. Keep them apart.")
    if not runs:
        return None
    outcomes = sorted((outcome for run in runs for outcome in run.outcomes), key=lambda o: (o.rows, o.changed_rows))
    return replace(
        max(runs, key=lambda run: len(run.samples)),
        outcomes=list({(outcome.key, outcome.dtype): outcome for outcome in outcomes}.values()),
        tokenizers=list({outcome.backend: outcome for run in runs for outcome in run.tokenizers}.values()),
    )


def _backend(shards: Sequence[BackendInfo], blocked: BackendInfo | None) -> BackendInfo:
    """`blocked` is a shard that could not be set up, and whose cases no other shard ran."""
    best = min(shards, key=lambda backend: ("ready", "failed", "unavailable").index(backend.state))
    incidents = [incident for backend in shards for incident in backend.incidents]
    return replace(
        best,
        state=(blocked or best).state,
        message=(blocked or best).message,
        startup_seconds=sum(backend.startup_seconds for backend in shards),
        incidents=list({(incident.case, incident.status): incident for incident in incidents}.values()),
        named=any(backend.named for backend in shards),
        specs=list(dict.fromkeys(spec for backend in shards for spec in backend.specs)),
        parts=list(dict.fromkeys(part for backend in shards if backend.state == "ready" for part in backend.parts)),
    )


def _tell_versions_apart(reports: Sequence[Report]) -> tuple[list[Report], list[str]]:
    """A backend that appears with different packages becomes one backend for each, named name@version."""
    seen: defaultdict[tuple[str, str], dict[_Versions, None]] = defaultdict(dict)
    for backend in (backend for report in reports for backend in report.backends if backend.python):
        seen[backend.original_name or backend.name, backend.device][_versions(backend)] = None
    names = {key: _names(key[0], list(variants)) for key, variants in seen.items() if len(variants) > 1}

    def rename(backend: BackendInfo) -> BackendInfo:
        original = backend.original_name or backend.name
        if variants := names.get((original, backend.device)):
            first = next(iter(variants.values()))  # for a shard that never started, and so has no versions
            return replace(backend, name=variants.get(_versions(backend), first), original_name=original)
        return backend

    renamed = []
    for report in reports:
        new = {backend.key: rename(backend) for backend in report.backends}
        results = [replace(result, backend=new[result.key[:2]].name) for result in report.results]
        if run := report.checkpoint:
            run = replace(run, outcomes=[replace(o, backend=new[o.key].name) for o in run.outcomes])
        if model := report.model:
            model = replace(model, outcomes=[replace(o, backend=new[o.key[:2]].name) for o in model.outcomes])
        renamed.append(replace(report, backends=list(new.values()), results=results, checkpoint=run, model=model))
    warnings = [
        f"{name} ran with different versions, which are kept apart as {listed(variants.values())}."
        for (name, _), variants in names.items()
    ]
    return renamed, warnings


def _versions(backend: BackendInfo) -> _Versions:
    return tuple(sorted((package, release(version)) for package, version in backend.versions.items()))


def _names(name: str, variants: Sequence[_Versions]) -> dict[_Versions, str]:
    shared = set(variants[0]).intersection(*variants)
    differing = {variant: [item for item in variant if item not in shared] for variant in variants}
    stem = name.partition("-")[0]
    suffixes = [next((v for package, v in items if package.startswith(stem)), "") for items in differing.values()]
    if "" in suffixes or len(set(suffixes)) < len(suffixes):
        suffixes = ["+".join(map("-".join, items)) or "other" for items in differing.values()]
    return {variant: f"{name}@{suffix}" for variant, suffix in zip(variants, suffixes, strict=True)}


def _disagreements(answers: Sequence[Sequence[_Answer]]) -> Iterator[str]:
    repeated = []
    for candidates in answers:
        ran = [answer.result for answer in candidates if answer.result.status not in ("unsupported", "not_run")]
        if len({(result.status, result.symptom, result.convention) for result in ran}) > 1:
            repeated.append(ran[0])
    if repeated:
        example = f"{repeated[0].case} on {repeated[0].backend}"
        yield (
            f"{count(len(repeated), 'case')} ended differently in two folders, such as {example}. "
            "The report keeps one result for each, a failure where there was one."
        )


def _different_seeds(results: Sequence[Result]) -> Iterator[str]:
    seeds = sorted({result.seed for result in results})
    if len(seeds) > 1:
        yield f"The results come from the seeds {listed(map(str, seeds))}, so no one run gives them all again."


def _different_inputs(results: Sequence[Result]) -> Iterator[str]:
    inputs = Counter(case for case, _ in {(result.case, result.inputs) for result in results if result.inputs})
    cases = sorted(case for case, variants in inputs.items() if variants > 1)
    if cases:
        yield (
            f"{count(len(cases), 'case')} had different inputs on different backends, such as {cases[0]}, and such "
            "results are not compared with each other. Give every run the same --seed and version of tensorparity."
        )
