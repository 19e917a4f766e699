"""Presents a plan to pytest-xdist: one item for each batch. Loaded only by fan_out.py."""

import gc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import pytest

from tensorparity._execution.scheduling.scheduler import LaneScheduler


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
        yield pytest.Function.from_parent(self, name="idle", callobj=lambda: None)
        for number, lane in enumerate(plan.lanes):
            for batch in range(len(lane.batches)):
                # It passes whatever the backend does: verdicts go to the journal, and a failure is the runner's own.
                run = partial(worker.run, number, batch)
                yield pytest.Function.from_parent(self, name=f"{lane.launch.name}-{batch}", callobj=run)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> PlanFile | None:
    return PlanFile.from_parent(parent, path=file_path) if file_path.name == "plan.json" else None


def pytest_xdist_make_scheduler(config: pytest.Config) -> LaneScheduler:
    plan = msgspec.json.decode((config.rootpath / "plan.json").read_bytes())
    return LaneScheduler([len(lane["batches"]) for lane in plan["lanes"]])
