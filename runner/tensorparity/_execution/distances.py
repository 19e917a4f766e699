"""The distances between a run's backends. They follow from the answers alone, which seldom change between runs."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from tensorparity._oracles import disk_cache
from tensorparity_core.array_files import ArrayStore, digest
from tensorparity_reports.results import pairs
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import Pair, Result
from tensorparity_specs import Spec

_HURRIED = 0.15  # seconds that an interrupted run spends on them


def between_backends(
    results: Sequence[Result], specs: Mapping[str, Spec], store: ArrayStore, interrupted: bool
) -> list[Pair]:
    """Each spec's are cached under the digests of its answers. An interrupted run gets all of them or none."""
    deadline = time.monotonic() + (_HURRIED if interrupted else math.inf)
    code, found = digest(Path(pairs.__file__).read_bytes()), []
    for name, answered in sorted(grouped((r for r in results if r.outputs), by=lambda result: result.spec).items()):
        answers = [(r.key, r.kind, r.dtype, r.status, r.inputs, r.expected, r.outputs) for r in answered]
        spec, key = specs.get(name), f"pairs {code} {digest(msgspec.json.encode(answers))}"
        if stored := spec and disk_cache.read(spec, key):
            found += msgspec.json.decode(stored, type=list[Pair])
            continue
        measured = pairs.measure(answered, store, deadline - time.monotonic())
        if time.monotonic() > deadline:
            return []
        if spec and measured:
            disk_cache.write(spec, key, msgspec.json.encode(measured))
        found += measured
    return found
