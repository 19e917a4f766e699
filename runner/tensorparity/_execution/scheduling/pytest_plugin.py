"""Presents a plan to pytest-xdist: one item for each batch. Loaded only by fan_out.py."""

import gc
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from tensorparity._execution.scheduling.scheduler import LaneScheduler

if TYPE_CHECKING:
    from tensorparity._execution.scheduling.worker import Worker


class PlanFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        # Imported here because the controller, which collects nothing, starts sooner without NumPy.
        from tensorparity._execution.planning.plan import Plan
        from tensorparity._execution.scheduling.worker import Worker
        from tensorparity._subjects.plugins import registry

        gc.freeze()  # this process is ours, and what it has imported stays
        gc.set_threshold(100_000)
        plan = msgspec.json.decode(self.path.read_bytes(), type=Plan)
        plugins = registry.load()
        for file in plan.spec_files:
            plugins.add_file(file)
        worker = Worker(plan, plugins.specs)
        self.config.add_cleanup(worker.close)
        yield BatchItem.from_parent(self, name="idle", worker=None, place=(0, 0))
        for number, lane in enumerate(plan.lanes):
            for batch in range(len(lane.batches)):
                yield BatchItem.from_parent(
                    self, name=f"{lane.launch.name}-{batch}", worker=worker, place=(number, batch)
                )


class BatchItem(pytest.Item):
    """Passes whatever the backend does: verdicts go to the journal, and a failure here is the runner's own."""

    def __init__(self, *, worker: "Worker | None", place: tuple[int, int], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._worker = worker
        self._place = place

    def runtest(self) -> None:
        if self._worker:
            self._worker.run(*self._place)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> PlanFile | None:
    return PlanFile.from_parent(parent, path=file_path) if file_path.name == "plan.json" else None


def pytest_xdist_make_scheduler(config: pytest.Config) -> LaneScheduler:
    plan = msgspec.json.decode((config.rootpath / "plan.json").read_bytes())
    return LaneScheduler([len(lane["batches"]) for lane in plan["lanes"]])
