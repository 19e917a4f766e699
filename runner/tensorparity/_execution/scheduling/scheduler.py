"""An xdist scheduler that keeps each worker on one backend, because importing a framework takes seconds."""

from collections import deque
from collections.abc import Sequence
from typing import Any

Node = Any  # xdist's WorkerController

_WORTH_AN_IMPORT = 4  # batches that a busy lane must have left before a second worker joins it


class LaneScheduler:
    """Item 0 does nothing; the others are the lanes' batches, in order."""

    def __init__(self, batches_per_lane: Sequence[int]) -> None:
        self._pending: list[deque[int]] = []
        first = 1
        for count in batches_per_lane:
            self._pending.append(deque(range(first, first + count)))
            first += count
        self._nodes: list[Node] = []
        self._ready: list[Node] = []
        self._lane: dict[Node, int] = {}
        self._running: dict[Node, int] = {}
        self._retried: set[int] = set()

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes)

    @property
    def collection_is_completed(self) -> bool:
        return bool(self._ready)  # all collect the same plan, so none waits for another

    @property
    def has_pending(self) -> bool:
        return bool(self._running) or any(self._pending)

    @property
    def tests_finished(self) -> bool:
        return not self.has_pending

    def add_node(self, node: Node) -> None:
        self._nodes.append(node)

    def add_node_collection(self, node: Node, *_: object) -> None:
        self._ready.append(node)

    def mark_test_complete(self, node: Node, item_index: int, duration: float = 0) -> None:
        if item_index:
            del self._running[node]
            self.schedule()

    def remove_node(self, node: Node) -> None:
        """A batch whose worker was killed gets one more try."""
        self._nodes.remove(node)
        self._ready = [other for other in self._ready if other is not node]
        lane, item = self._lane.pop(node, 0), self._running.pop(node, None)
        if item is not None and item not in self._retried:
            self._retried.add(item)
            self._pending[lane].appendleft(item)
        self.schedule()

    def schedule(self) -> None:
        for node in self._ready:
            if node not in self._running and not node.shutting_down and (lane := self._choose(node)) is not None:
                self._lane[node] = lane
                self._running[node] = self._pending[lane].popleft()
                # A worker starts an item only once it knows the next, so the empty one follows each.
                node.send_runtest_some([self._running[node], 0])

    def _choose(self, node: Node) -> int | None:
        if node in self._lane and self._pending[self._lane[node]]:
            return self._lane[node]
        waiting = [lane for lane, items in enumerate(self._pending) if items]
        unattended = [lane for lane in waiting if lane not in self._lane.values()]
        if unattended:
            return unattended[0]
        crowd = list(self._lane.values())
        share = {lane: len(self._pending[lane]) / crowd.count(lane) for lane in waiting}
        return max((lane for lane in waiting if share[lane] >= _WORTH_AN_IMPORT), key=share.__getitem__, default=None)
