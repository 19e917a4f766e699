"""The cases of `run --quick`. Choosing them takes minutes for the built-in specs, so theirs are stored.

After a change to a spec's cases or mistakes: python -m tensorparity._workloads.quick [SPEC]...
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from tensorparity._causes.specs import cover
from tensorparity._subjects.plugins import registry
from tensorparity_core.array_files import write_atomically
from tensorparity_specs import Spec
from tensorparity_specs.internal.suite import Instance, instances

STORED = Path(__file__).with_suffix(".json")
_ANY = "any"  # in place of a dtype


def chosen(cases: Sequence[Instance], dtypes: Sequence[str]) -> list[Instance]:
    """Those of some selected cases that it runs. Generated cases were asked for, and stay."""
    stored = json.loads(STORED.read_text())
    wanted = set()
    for spec in {case.spec for case in cases}:
        for dtype in dtypes or [_ANY]:
            names = stored[spec.name].get(dtype, []) if registry.is_built_in(spec) else _computed(spec, dtype)
            wanted |= {f"{spec.name}/{name}" for name in names}
    return [case for case in cases if case.id in wanted or "generated" in case.case.tags]


def _computed(spec: Spec, dtype: str) -> list[str]:
    return sorted(case.id.partition("/")[2] for case in cover.fewest(spec, None if dtype == _ANY else dtype))


def store(names: Sequence[str]) -> None:
    stored = json.loads(STORED.read_text())
    for spec in filter(registry.is_built_in, registry.load().specs.values()):
        if spec.name in names or not names:
            dtypes = dict.fromkeys([_ANY, *(case.dtype for case in instances(spec))])
            stored[spec.name] = {dtype: _computed(spec, dtype) for dtype in dtypes}
            write_atomically(STORED, json.dumps(stored, indent=1).encode() + b"\n")
            print(spec.name, {dtype: len(cases) for dtype, cases in stored[spec.name].items()}, flush=True)


if __name__ == "__main__":
    store(sys.argv[1:])
