"""Keeping the chains of one phase at work, and gathering their rows in equal lengths."""

import time
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from runner.store.bucket import Bucket
from runner.store.segments import ResumePoints, Segment, commit, recover, segment_key
from runner.store.status import ChainStatus
from runner.workers import Lost, Pool
from runner.workers.chains import Delivery, Task
from samplers.adaptation.phase import Phase
from samplers.arrays import Matrix
from samplers.chain.snapshot import Rows, Snapshot, joined
from samplers.errors import RunError

CRASHES = 6  # of one chain in a row, with no progress between
LEAD_VALUES = 1 << 22  # that all chains together may have drawn ahead of the slowest
WAIT = 0.1


@dataclass
class ChainBuffer:
    status: ChainStatus
    resume_point: Snapshot | None  # the latest within the rows taken
    end: Snapshot | None
    segments: deque[Segment] = field(default_factory=deque)
    due: float | None = None  # when its task should long have ended; None if it has none
    began: float = 0.0
    known: Matrix = field(default_factory=lambda: np.zeros((0, 0)))  # see `Target.known`
    crashes: int = 0
    failure: RunError | None = None

    @property
    def rows(self) -> int:
        return self.end.rows if self.end else 0

    def accept(self, segment: Segment) -> None:
        self.segments.append(segment)
        self.end, self.status.rows, self.crashes = segment.end, segment.end.rows, 0

    def take(self, start: int, stop: int) -> Rows:
        parts = []
        for rows, end in list(self.segments):
            first = end.rows - len(next(iter(rows.values())))
            if first < stop:
                part = slice(max(start - first, 0), stop - first)
                parts.append({name: array[part] for name, array in rows.items()})
            if end.rows <= stop:
                self.resume_point = self.segments.popleft().end
        return joined(parts)


class Dispatcher:
    """What lasts from one phase to the next."""

    def __init__(self, pool: Pool, bucket: Bucket, checkpoint: float, width: int) -> None:
        self.pool, self.bucket, self.checkpoint, self.width = pool, bucket, checkpoint, width
        self.recoverable = set(bucket.keys("segments"))
        self._began = time.monotonic()

    @property
    def task_seconds(self) -> float:
        """Short at first, so that a short run shows progress."""
        return min(self.checkpoint, 1 + (time.monotonic() - self._began) / 20)


class Feed:
    def __init__(
        self,
        dispatcher: Dispatcher,
        phase: Phase,
        statuses: list[ChainStatus],
        resume_points: ResumePoints | None = None,
        taken: int = 0,
    ) -> None:
        self.dispatcher, self.phase, self.taken = dispatcher, phase, taken
        self.prefetched = 0  # the row up to which proposals have been evaluated ahead
        starts = resume_points or [None] * phase.chains
        self.buffers = [
            ChainBuffer(s, start, start) for s, start in zip(statuses, starts, strict=True)
        ]
        for buffer in self.buffers:
            buffer.status.rows = buffer.rows
        self._lead = max(LEAD_VALUES // (phase.chains * dispatcher.width), 16)

    @property
    def resume_points(self) -> ResumePoints:
        return [buffer.resume_point for buffer in self.buffers]

    @property
    def is_busy(self) -> bool:
        return any(buffer.due for buffer in self.buffers)

    def advance(self, goal: int) -> Rows | None:
        """Work toward this many rows for a moment. Returns the new ones that every chain has."""
        recovered = self.dispatch(goal)
        if min(buffer.rows for buffer in self.buffers) <= self.taken:
            self.collect(0 if recovered else WAIT)
            if not self.dispatcher.pool.is_inline:
                self.dispatch(goal)  # so that actors work while we store
        return self.take(goal)

    def raise_failure(self, goal: int) -> None:
        """One that lies beyond the goal waits, as the run may stop before it."""
        for buffer in self.buffers:
            if buffer.failure and buffer.rows < goal:
                raise buffer.failure

    def dispatch(self, goal: int) -> bool:
        """Returns whether a chain went on from a stored segment."""
        dispatcher, recovered = self.dispatcher, False
        goal = min(goal, min(buffer.rows for buffer in self.buffers) + self._lead)
        for chain, buffer in sorted(enumerate(self.buffers), key=lambda pair: pair[1].rows):
            if buffer.due or buffer.failure or buffer.rows >= goal:
                continue
            if dispatcher.recoverable and self._recover(chain, buffer):
                recovered = True
            elif dispatcher.pool.has_room():
                # After a crash, shorter tasks save what comes before it.
                seconds = dispatcher.task_seconds / 2**buffer.crashes
                task = Task(self.phase, chain, buffer.end, goal, seconds, buffer.known)
                buffer.began = time.time()
                buffer.due = buffer.began + 2 * seconds + 3
                dispatcher.pool.submit(task, chain)
        return recovered

    def _recover(self, chain: int, buffer: ChainBuffer) -> bool:
        key, dispatcher = segment_key(self.phase.index, chain, buffer.end), self.dispatcher
        segment = recover(dispatcher.bucket, key) if key in dispatcher.recoverable else None
        dispatcher.recoverable.discard(key)
        if segment:
            buffer.accept(segment)
        return segment is not None

    def collect(self, timeout: float) -> None:
        for task, result in self.dispatcher.pool.collect(timeout):
            if isinstance(task, Task) and task.phase.index == self.phase.index:
                self._receive(task, result)
        now = time.time()
        for buffer in self.buffers:
            buffer.status.overdue_since = buffer.began if buffer.due and now > buffer.due else None

    def _receive(self, task: Task, result: Delivery | Lost) -> None:
        buffer = self.buffers[task.chain]
        buffer.due = None
        if isinstance(result, Lost):
            buffer.crashes += 1
            buffer.status.restarts += 1
            if buffer.crashes >= CRASHES:
                buffer.failure = RunError(
                    f"The actor of chain {task.chain} died {CRASHES} times in a row at row "
                    f"{buffer.rows} of {self.phase.kind} ({result.cause}). The model may crash "
                    "or run out of memory there; `mcmc resume --inline` meets it in one process."
                )
            return
        segment, buffer.failure = result.segment, result.failure
        if segment and result.uncommitted:
            segment = commit(self.dispatcher.bucket, task.key, segment)
        if segment:
            buffer.accept(segment)

    def take(self, goal: int) -> Rows | None:
        stop = min(goal, *(buffer.rows for buffer in self.buffers))
        if stop <= self.taken:
            return None
        each = [buffer.take(self.taken, stop) for buffer in self.buffers]
        self.taken = stop
        return {name: np.stack([rows[name] for rows in each]) for name in each[0]}
