"""Which cases run."""

import re
from collections.abc import Collection, Iterable, Mapping

from tensorparity._execution.planning.keywords import compile_expression
from tensorparity._execution.planning.options import Selection
from tensorparity_core.array_files import digest
from tensorparity_core.errors import UsageError, suggestion
from tensorparity_reports.results.model import Part
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import Instance, instances


def select(selection: Selection, specs: Mapping[str, Spec]) -> list[Instance]:
    check_names("spec", selection.specs, specs)
    check_names("family", selection.families, dict.fromkeys(spec.family for spec in specs.values()))
    check_names("dtype", selection.dtypes, dict.fromkeys(d for s in specs.values() for c in s.cases for d in c.dtypes))
    matches = compile_expression(selection.keyword)

    candidates = [
        instance
        for spec in specs.values()
        if spec.name in selection.specs
        or spec.family in selection.families
        or not (selection.specs or selection.families)
        for instance in (*instances(spec), *_examples(spec, selection))
    ]
    typed = [instance for instance in candidates if not selection.dtypes or instance.dtype in selection.dtypes]
    if not typed:
        available = ", ".join(dict.fromkeys(instance.dtype for instance in candidates))
        raise UsageError(f"No selected case runs in {' or '.join(selection.dtypes)}. They run in: {available}.")
    chosen = [instance for instance in typed if matches(" ".join([instance.id, instance.case.kind, *instance.tags]))]
    if not chosen:
        hint = suggestion(selection.keyword, sorted({tag for instance in typed for tag in instance.tags}))
        hint = f" {hint}" if hint.endswith("?") else ""
        raise UsageError(
            f"No case matches -k {selection.keyword!r}.{hint} `tensorparity list cases` shows ids and tags."
        )
    return chosen


def shard(cases: list[Instance], part: str) -> list[Instance]:
    """Every N-th case from the I-th on, so that the parts are alike in size and in specs."""
    if not part:
        return cases
    match = re.fullmatch(r"([1-9]\d*)/([1-9]\d*)", part)
    if not match or int(match[1]) > int(match[2]):
        raise UsageError(f"--shard takes I/N, with I from 1 to N, not {part!r}. For example: --shard 1/4")
    if int(match[2]) > len(cases):
        raise UsageError(f"--shard {part} makes more parts than the {len(cases)} selected cases. Use fewer.")
    return cases[int(match[1]) - 1 :: int(match[2])]


def part(cases: list[Instance], shard: str) -> Part:
    """What a merge needs to know of a shard of these cases."""
    number, total = map(int, (shard or "1/1").split("/"))
    selection = digest("\n".join(instance.id for instance in cases).encode())[:12]
    return Part(selection=selection, number=number, total=total)


def check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"Unknown {what} {name!r}. {suggestion(name, known)}")


def _examples(spec: Spec, selection: Selection) -> list[Instance]:
    if not selection.examples:
        return []
    from tensorparity_specs.internal.examples import generate  # Hypothesis is slow to import

    cases = generate(spec, selection.examples, selection.seed, selection.dtypes)
    return [Instance(spec, case, case.dtypes[0]) for case in cases]
