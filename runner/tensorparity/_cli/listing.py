"""tensorparity list"""

from collections import Counter
from typing import Annotated

from typer import Argument

from tensorparity._cli import options
from tensorparity._cli.tables import print_table, print_warnings


def list_things(
    what: Annotated[str | None, Argument(metavar="[backends|specs|cases]", help="Default: backends and specs.")] = None,
    specs: options.Specs = None,
    families: options.Families = None,
    keyword: options.Keyword = None,
    dtypes: options.Dtypes = None,
) -> None:
    """List the registered backends, the specs, or the cases that a selection runs."""
    from tensorparity._execution.planning import config
    from tensorparity._execution.planning.options import Selection
    from tensorparity._execution.planning.selection import check_names, select
    from tensorparity._subjects.plugins import registry

    check_names("list", [what] if what else [], ("backends", "specs", "cases"))
    found = registry.load()
    print_warnings(found.problems)
    cases = select(
        Selection(
            specs=found.spec_names(specs or []), families=families or [], keyword=keyword or "", dtypes=dtypes or []
        ),
        found.specs,
    )
    if what in ("backends", None):
        rows = [(b.name, "yes" if b.default else "no", b.summary) for b in found.backends.values()]
        rows += [(name, "no", f"{entry.plugin}, as configured") for name, entry in config.load().backends.items()]
        print_table([("BACKEND", "DEFAULT", "WHAT RUNS"), *rows])
    if what is None:
        print()
    if what in ("specs", None):
        counts = Counter(instance.spec.name for instance in cases)
        lines = [(name, found.specs[name].family, count, found.specs[name].summary) for name, count in counts.items()]
        print_table([("SPEC", "FAMILY", "CASES", "WHAT IT COMPUTES"), *lines])
    if what == "cases":
        print_table((instance.id, instance.case.kind, " ".join(instance.tags)) for instance in cases)
