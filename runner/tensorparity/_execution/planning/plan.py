"""A run as plain data, which is all that a worker is told."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from tensorparity._oracles.oracle import RunnableCase
from tensorparity._subjects.environments import machine
from tensorparity._subjects.process.launch import Launch
from tensorparity._subjects.variant import CPU, Variant
from tensorparity_core.argument_files import dump_arguments, load_arguments
from tensorparity_core.array_files import ArrayStore
from tensorparity_reports.results.model import Finding, Kind
from tensorparity_specs import Case, Spec
from tensorparity_specs.internal.suite import Given, Instance, instances

BATCH = 40  # cases in an xdist item: one item a case costs more than most cases do


class PlannedCase(msgspec.Struct, frozen=True):
    id: str
    kind: Kind
    options: dict[str, Any] | None = None  # of a generated case
    inputs: str | None = None  # of a case on the user's own arguments: their file in the run folder
    tags: list[str] = []  # of such a case

    @classmethod
    def of(cls, instance: RunnableCase, store: ArrayStore) -> "PlannedCase":
        if isinstance(instance, Given):
            return cls(instance.id, instance.case.kind, None, store.put(dump_arguments(instance.values)), instance.tags)
        generated = "generated" in instance.case.tags
        return cls(instance.id, instance.case.kind, dict(instance.case.options) if generated else None)


class Catalog:
    """Turns a planned case, which is plain data, back into a case that can run."""

    def __init__(self, specs: Mapping[str, Spec], store: ArrayStore) -> None:
        self._specs = specs
        self._store = store
        self.listed = {instance.id: instance for spec in specs.values() for instance in instances(spec)}

    def instance(self, planned: PlannedCase) -> Instance:
        """Raises KeyError."""
        if planned.options is None and planned.inputs is None:
            return self.listed[planned.id]
        spec, name, dtype = planned.id.split("/")
        if planned.options is None:
            values = self._store.read(str(planned.inputs), load_arguments)
            return Given(self._specs[spec], Case(name, kind=planned.kind, tags=planned.tags), dtype, values=values)
        return Instance(self._specs[spec], Case(name, planned.options, kind=planned.kind, tags=["generated"]), dtype)


class Lane(msgspec.Struct, frozen=True):
    """One backend's share of the run, in one mode."""

    launch: Launch
    findings: list[Finding]
    variant: Variant = Variant()  # as the user asked for it
    batches: list[list[int]] = []  # indices into the plan's cases
    done: dict[str, set[str]] = {}  # by device, the ids of the cases that an earlier run finished


class Plan(msgspec.Struct, frozen=True):
    cases: list[PlannedCase]
    lanes: list[Lane]
    seed: int
    timeout: float
    folder: str
    spec_files: list[str]  # which a worker loads beside the installed plugins
    search_time: float

    def gpu_processes(self) -> int | None:
        """How many backends the GPU holds at once, where the run may use one."""
        wanted = any(lane.variant.device != CPU for lane in self.lanes)
        return machine.gpu_processes() if wanted and machine.has_gpu() else None


def hazardous(kind: Kind) -> bool:
    """Whether a case of this kind has odd input, which can corrupt a framework's heap."""
    return kind in ("invalid", "open")


def batches(
    cases: Sequence[PlannedCase],
    offset: float,
    finished: Collection[str],
    harmful: Collection[str],
    first: Collection[str] = (),
) -> list[list[int]]:
    """The `first` cases lead, and the hazardous ones come last. `offset` makes lanes compute different references.

    Each harmful case takes a process of its own, so they end the lane: no other case then needs a restart.
    """
    rank = {spec: n for n, spec in enumerate(dict.fromkeys(case.id.partition("/")[0] for case in cases))}
    # Shuffled within a spec, so that a few cases are a fair sample of it when a backend is given up on.
    # Values come before gradients, whose diagnosis then has their answers.
    order = sorted(
        range(len(cases)),
        key=lambda i: (rank[cases[i].id.partition("/")[0]], cases[i].kind != "value", zlib.crc32(cases[i].id.encode())),
    )
    order = [index for index in order if cases[index].id not in finished]
    safe = [index for index in order if not hazardous(cases[index].kind)]
    start = int(len(safe) * offset)
    order = safe[start:] + safe[:start] + [index for index in order if hazardous(cases[index].kind)]
    order.sort(key=lambda index: (cases[index].id in harmful, cases[index].id not in first))
    return [order[at : at + BATCH] for at in range(0, len(order), BATCH)]
