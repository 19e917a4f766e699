"""Runs batches, keeping the current backend's processes alive between them."""

from collections.abc import Mapping
from pathlib import Path

from tensorparity._execution.journal import Journal
from tensorparity._execution.planning.plan import Catalog, Plan
from tensorparity._execution.scheduling.session import Session
from tensorparity._subjects.variant import Variant
from tensorparity_core.array_files import ArrayStore
from tensorparity_specs import Spec


class Worker:
    def __init__(self, plan: Plan, specs: Mapping[str, Spec]) -> None:
        self._plan = plan
        self._specs = specs
        self._store = ArrayStore(Path(plan.folder))
        self._catalog = Catalog(specs, self._store)
        self._lane: int | None = None
        self._sessions: list[Session] = []

    def run(self, lane: int, batch: int) -> None:
        if lane != self._lane:
            self.close()
            self._open(lane)
        instances = [self._catalog.instance(self._plan.cases[index]) for index in self._plan.lanes[lane].batches[batch]]
        for session in self._sessions:
            session.read_ahead(instances)
            for instance in instances:
                session.run(instance)

    def close(self) -> None:
        for session in self._sessions:
            session.close()
        self._lane, self._sessions = None, []

    def _open(self, lane: int) -> None:
        plan, self._lane = self._plan, lane
        journal, store = Journal(Path(plan.folder)), self._store

        def session(variant: Variant) -> Session:
            given = plan.lanes[lane], variant, plan.seed, plan.timeout, self._specs, journal.append, store
            return Session(*given, search_time=plan.search_time)

        first = session(plan.lanes[lane].variant.first())
        self._sessions = [first]
        # Only the backend knows its devices, and asking it beforehand would import every framework twice.
        if first.start():
            self._sessions += map(session, plan.lanes[lane].variant.others(first.devices))
