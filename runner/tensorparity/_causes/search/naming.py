"""A hypothesis that has stood its tests, as a cause with its explanation."""

from collections.abc import Sequence
from dataclasses import replace

from tensorparity._judge.outcome import Diagnosis
from tensorparity_core import catalogue
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_reports.results.model import Explanation


def explanation(hypothesis: Hypothesis) -> Explanation:
    ordered = sorted(hypothesis, key=lambda suspect: suspect.name)
    summary = " ".join(dict.fromkeys(suspect.filled(suspect.summary) for suspect in ordered))
    fix = " ".join(dict.fromkeys(suspect.filled(suspect.fix) for suspect in ordered))
    return Explanation(summary=summary, fix=fix)


def named(hypothesis: Hypothesis, known: Diagnosis) -> Diagnosis:
    cause = "+".join(sorted({suspect.name for suspect in hypothesis}))
    return replace(known, cause=cause, suspects=[], explanation=explanation(hypothesis))


def of_entry(entry: catalogue.Entry) -> Diagnosis:
    return Diagnosis(entry.name, Explanation(summary=entry.summary, fix=entry.fix))


def shown(names: Sequence[str], known: Diagnosis) -> Diagnosis:
    """For causes that an experiment has shown directly, with no mistake made."""
    entries = map(catalogue.entry, names)
    return named(tuple(Suspect(entry.name, entry.summary, entry.fix, None) for entry in entries), known)
