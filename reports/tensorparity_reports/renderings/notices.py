"""What a report says beside its results: a backend that did not start, a stale finding, cases left unjudged."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from tensorparity_core.text import count, listed, one_line
from tensorparity_reports.renderings.model_words import without_folders
from tensorparity_reports.results import own_findings, verdict
from tensorparity_reports.results.compared import COMPILED, MODEL
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import OWN_INPUTS, Report, Result, label

# An error kept the run from its job, and a failure fails it.
Level = Literal["Error", "Failure", "Changed", "Stale", "Warning", "Note"]


@dataclass(frozen=True)
class Notice:
    level: Level
    text: str
    log: str = ""
    of_a_case: bool = False  # the page has it with its target


def notices(report: Report) -> list[Notice]:
    """The gravest first."""
    kinds = (
        _set_up,
        _unjudged,
        _shards,
        _incidents,
        _requirements,
        _findings,
        _gaps,
        _devices,
        _own_inputs,
        _varying,
        _uncompiled,
        _only_when_compiled,
    )
    found = [Notice("Warning", f"This run is partial, because of {setting}.") for setting in report.narrowed_by]
    found += [notice for kind in kinds for notice in kind(report)]
    found += _models(report)
    found += [Notice("Warning", warning) for warning in report.warnings]
    if report.interrupted and not report.merged:
        found.append(Notice("Note", "To finish this run, repeat its command with --resume."))
    return sorted(found, key=lambda notice: get_args(Level).index(notice.level))


def _set_up(report: Report) -> Iterator[Notice]:
    troubled = [backend for backend in report.backends if backend.message or backend.state != "ready"]
    for (state, message), backends in grouped(troubled, by=lambda backend: (backend.state, backend.message)).items():
        who = listed((backend.label for backend in backends), len(backends))
        if state == "unavailable":
            yield Notice("Note", f"{who} {'is' if len(backends) == 1 else 'are'} unavailable. {message}")
        else:
            yield Notice("Error", f"{who} could not be {'set up' if state == 'failed' else 'restarted'}. {message}")


def _unjudged(report: Report) -> Iterator[Notice]:
    if verdict.holes(report):  # each has a notice of its own
        return
    if verdict.nothing_judged(report):
        yield Notice("Error", f"No case was judged: {_why_unjudged(report.results)}")
        return
    for name, results in verdict.unjudged_backends(report).items():
        yield Notice("Error", f"No case was judged on {name}: {_why_unjudged(results)}")


def _why_unjudged(results: list[Result]) -> str:
    if verdict.only_observed(results):
        return "open cases have no standard answer. Select others too, or leave --strict out."
    advice = "Select cases that the backend supports, or name its functions after specs: `tensorparity list specs`."
    if any(result.status == "inconclusive" for result in results):
        advice = "Nothing disagreed, but nothing was shown to agree."
    return f"{_reasons(r for r in results if r.status != 'observed') or 'there are none'}. {advice}"


def _reasons(results: Iterable[Result]) -> str:
    reasons = Counter(one_line(result.message, 200) or result.status for result in results)
    return "; ".join(f"{reason} ({count(times, 'result')})" for reason, times in reasons.most_common(3))


def _shards(report: Report) -> Iterator[Notice]:
    sharing = defaultdict(list)
    for backend in verdict.missing_shards(report):
        step = "Merge those folders too."
        if len({part.selection for part in backend.parts}) > 1:
            step = "The folders are shards of different selections. Give every shard the same flags and configuration."
        elif len({part.code for part in backend.parts}) > 1:
            step = "The folders are shards of different code. Run every shard on the same version of it."
        sharing[listed(backend.missing_shards), step].append(backend.label)
    for (missing, step), labels in sharing.items():
        yield Notice("Error", f"The report lacks the cases of --shard {missing} of {listed(labels)}. {step}")
    for backend in report.backends:
        if len({part.code for part in backend.parts if part.code}) > 1 and not backend.missing_shards:
            yield Notice("Warning", f"The results of {backend.label} come from different versions of its code.")


def _incidents(report: Report) -> Iterator[Notice]:
    for backend in report.backends:
        for finding, (first, *others) in grouped(backend.incidents, by=lambda incident: incident.finding).items():
            more = f" and {len(others)} more" if others else ""
            text = f"{backend.label} {'crashed' if first.status == 'crash' else 'hung'} in {first.case}{more}, "
            text += f"but not when it ran alone, so an earlier case may be to blame: {first.message}"
            if finding:
                yield Notice("Note", f"{text} (known: {finding})", first.log)
            else:
                yield Notice("Failure", text, first.log)


def _requirements(report: Report) -> Iterator[Notice]:
    unmet = defaultdict(list)
    for backend, spec in verdict.unmet_requirements(report):
        unmet[spec].append(backend.label)
    for spec, labels in unmet.items():
        yield Notice("Failure", f"--require {spec} is not met: no case of it passed on {listed(labels, len(labels))}.")


def _findings(report: Report) -> Iterator[Notice]:
    for finding, result in own_findings.changed_conventions(report):
        what = f"{result.label} changed its convention in {result.case}"
        change = f"from {finding.convention!r} to {result.convention!r}"
        yield Notice("Changed", f"{what} {change} (pinned by {finding.id}).")
    for finding, results in own_findings.stale(report):
        cases = listed((result.case for result in results), 2)
        yield Notice("Stale", f"{finding.id} in {report.findings_file} no longer describes {cases}.")
    if unbounded := own_findings.unbounded(report):
        what = f"{report.findings_file} accepts any wrong answer under {listed(unbounded, 3)}"
        step = "`accept` adds the sizes of cases that an entry names exactly; for a pattern, set max_error_ratio."
        yield Notice("Failure" if report.strict else "Warning", f"{what}. {step}")


def _gaps(report: Report) -> Iterator[Notice]:
    """A port that passes a tenth of a spec and declines the rest must not read as conforming."""
    if verdict.nothing_judged(report):
        return
    gaps, told = defaultdict(list), verdict.unjudged_backends(report)
    for result in verdict.new_gaps(report):
        if result.backend not in told and (report.strict or not (OWN_INPUTS in result.tags or result.spec == MODEL)):
            gaps[result.key[:2]].append(result)
    for backend in report.backends:
        results = gaps[backend.key]
        if not (results and (report.strict or backend.named or backend.port)):
            continue
        statuses = " or ".join(dict.fromkeys(result.status for result in results))
        text = f"{backend.label} skipped {_cases(results, f'{statuses} case')}: {_reasons(results)}."
        if report.strict:
            yield Notice("Failure", f"{text} Under --strict, implement, deselect or accept them.")
        else:
            yield Notice("Note", text)


def _devices(report: Report) -> Iterator[Notice]:
    for backend in (backend for backend in report.backends if backend.device != "cpu"):
        own = [result for result in report.results if result.key[:2] == backend.key]
        fallen = [result for result in own if result.route == "fallback"]
        if fallen:
            yield Notice("Warning", f"{backend.label} fell back to the CPU in {_cases(fallen)}. None counts as a pass.")
        unproven = [r for r in own if r.status == "inconclusive" and not (r.route or r.output_device)]
        if unproven:
            what = f"{count(len(unproven), 'case')}: {unproven[0].message}"
            yield Notice("Warning", f"{backend.label} is inconclusive in {what}.")


def _uncompiled(report: Report) -> Iterator[Notice]:
    fallen = [result for result in report.results if result.route == "eager"]
    for backend, results in grouped(fallen, by=lambda result: result.label).items():
        why = next((f" In {r.case}, {r.message}." for r in results if r.status == "inconclusive"), "")
        yield Notice("Warning", f"{backend} did not run compiled in {_cases(results)}. None counts as a pass.{why}")


def _only_when_compiled(report: Report) -> Iterator[Notice]:
    """The compiled failures of cases that pass eagerly on the same backend and device."""

    def twin(result: Result) -> tuple[str, ...]:
        case = result.case.replace(f"{COMPILED}/", "/") if report.model else result.case
        return result.backend, result.device, case

    compiled = [r for r in report.results if r.failed and r.status != "not_run" and r.mode == "compile"]
    passing = {twin(r) for r in report.results if compiled and r.status == "pass" and r.mode == "eager"}
    broken = [result for result in compiled if twin(result) in passing]
    for backend, results in grouped(broken, by=lambda result: label(result.backend, result.device)).items():
        new = [result for result in results if not result.known]
        known = f", {len(results) - len(new)} of them known" if len(new) < len(results) else ""
        what = f"{_cases(results)}{known}"
        text = f"{backend} fails only when compiled in {what}, such as {(new or results)[0].case}."
        yield Notice("Failure" if new else "Note", text)


def _own_inputs(report: Report) -> Iterator[Notice]:
    """The user asked for each of these, so none goes unjudged without a word."""
    ready = {backend.key for backend in report.backends if backend.state == "ready"}
    asked = [result for result in report.results if OWN_INPUTS in result.tags or result.spec == MODEL]
    unjudged = [r for r in asked if r.status in ("unsupported", "inconclusive") and r.key[:2] in ready]
    for (status, message), results in grouped(unjudged, by=lambda result: (result.status, result.message)).items():
        who, cases = listed(r.label for r in results), listed((r.case for r in results), 2)
        yield Notice("Warning", f"{cases} on {who}: {status}, {message}.")


def _models(report: Report) -> Iterator[Notice]:
    """A failure's notes stand with the failure."""
    if report.model is None:
        return
    failed = {result.key for result in report.results if result.failed}
    found = [Notice("Note", without_folders(note)) for note in report.model.notes]
    for outcome in report.model.outcomes:
        target = label(outcome.backend, outcome.device)
        if outcome.unchecked:
            text = f"{target} has no partner for the source's {listed(outcome.unchecked, 6)}, which went unchecked."
            found.append(Notice("Note", text))
        if outcome.key not in failed:
            found += [Notice("Note", f"{target}: {note}", of_a_case=True) for note in outcome.notes]
    yield from dict.fromkeys(found)


def _varying(report: Report) -> Iterator[Notice]:
    # Where a model's result passes, it is the source that varies.
    varying = [result for result in report.results if result.varies and (result.failed or not report.model)]
    for backend, results in grouped(varying, by=lambda result: result.label).items():
        text = f"{backend}'s answers vary between calls with the same arguments, in {_cases(results)}"
        if any(result.failed for result in results):
            yield Notice("Warning", f"{text}. Look for dropout, uninitialised memory or a race.")
        else:
            yield Notice("Note", f"{text}, within the noise.")


def _cases(results: list[Result], noun: str = "case") -> str:
    return f"{count(len(results), noun)} of {listed((result.spec for result in results), 3)}"
