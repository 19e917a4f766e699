"""Takes the backends through the cases together, so that each expected answer is computed once and then dropped.

Threads do here what xdist's workers do otherwise, because workers could share an answer only through the disk.
Backends that do not fit in memory together take turns, in waves.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from tensorparity._execution.journal import Event, Journal, Warned
from tensorparity._execution.planning.plan import Lane, Plan
from tensorparity._execution.scheduling.session import Session
from tensorparity._execution.scheduling.threads import Threads
from tensorparity._execution.workload import Lockstep
from tensorparity._oracles.oracle import RunnableCase
from tensorparity._subjects.environments import machine
from tensorparity._subjects.variant import Variant
from tensorparity_core.array_files import ArrayStore
from tensorparity_specs import Spec


def execute(plan: Plan, specs: Mapping[str, Spec], jobs: int | None, work: Lockstep) -> int:
    """Returns how many threads it took."""
    jobs = jobs or machine.cores()
    together, ahead = work.capacity(jobs, len(plan.lanes))
    together = min(together, plan.gpu_processes() or together)
    journal, store, threads = Journal(Path(plan.folder)), ArrayStore(Path(plan.folder)), Threads(jobs)

    def emit(event: Event) -> None:
        if not threads.stopped:  # a call that was cut off did not crash
            journal.append(event)

    def open_session(lane: Lane, variant: Variant) -> Session:
        name = lane.launch.name
        case_run, start, seconds = work.case_run(name), work.starter(name), work.search_time(plan.search_time)
        return Session(lane, variant, plan.seed, plan.timeout, specs, emit, store, case_run, start, seconds)

    def finish(session: Session) -> None:
        if process := session.start():
            work.finish(session.name, process)

    waiting = deque((lane, lane.variant.first()) for lane in plan.lanes)
    wave: list[Session] = []
    try:
        while waiting:
            while waiting and len(wave) < together:
                joining = [waiting.popleft() for _ in range(min(len(waiting), together - len(wave)))]
                sessions = [open_session(lane, variant) for lane, variant in joining]
                wave += sessions
                threads.map(Session.start, sessions)
                for (lane, variant), session in zip(joining, sessions, strict=True):
                    if variant == lane.variant.first():  # it has now said which other devices it has
                        waiting.extendleft((lane, other) for other in lane.variant.others(session.devices))
            devices = {session.variant.device for session in wave}
            for dtype, alike in groupby(work.cases, lambda case: case.dtype):
                _run(wave, list(alike), work.preparer(dtype, devices), threads, ahead, work.in_turn)
            threads.map(finish, wave)
            while wave:
                wave.pop().close()
    except MemoryError:
        emit(Warned("The reference ran out of memory. Use a smaller --memory or --max-length."))
    finally:
        threads.stopped = True
        for session in wave:
            session.abandon()
    return jobs


def _run(
    wave: Sequence[Session],
    cases: Sequence[RunnableCase],
    prepare: Callable[[RunnableCase], RunnableCase],
    threads: Threads,
    ahead: int,
    in_turn: bool,
) -> None:
    takers = {case.id: [session for session in wave if session.takes(case)] for case in cases}
    for case in cases:
        for session in wave:
            if session not in takers[case.id]:
                session.run(case)  # which records that it is unsupported, unless it is done already
    for case in threads.ahead(prepare, [case for case in cases if takers[case.id]], ahead):
        if not in_turn:  # the slowest go first, or a core would stand idle while the last one ends
            takers[case.id].sort(key=lambda session: session.latest_seconds, reverse=True)
        started = (threads.start(session.run, case) for session in takers[case.id])
        for running in started if in_turn else list(started):
            running.result()
