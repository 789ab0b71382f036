"""Keeping the chains of one phase at work, and gathering their rows in equal lengths."""

import time
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from runner.store.bucket import Bucket
from runner.store.segments import Anchors, Segment, commit, recover, segment_key
from runner.store.status import ChainStatus
from runner.workers import Lost, Pool
from runner.workers.chains import Delivery, Task, joined
from samplers.adaptation.phase import Phase
from samplers.chain.snapshot import Rows, Snapshot
from samplers.errors import RunError
from samplers.native.build import known_code

CRASHES = 6  # of one chain in a row, with no progress between
LEAD_VALUES = 1 << 22  # that all chains together may have drawn ahead of the slowest
WAIT = 0.1


@dataclass
class Lane:
    status: ChainStatus
    anchor: Snapshot | None  # the latest within the rows taken
    end: Snapshot | None
    segments: deque[Segment] = field(default_factory=deque)
    due: float | None = None  # when its task should long have ended; None if it has none
    began: float = 0.0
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
                self.anchor = self.segments.popleft().end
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
        anchors: Anchors | None = None,
        taken: int = 0,
    ) -> None:
        self.dispatcher, self.phase, self.taken = dispatcher, phase, taken
        starts = anchors or [None] * phase.chains
        self.lanes = [Lane(s, start, start) for s, start in zip(statuses, starts, strict=True)]
        for lane in self.lanes:
            lane.status.rows = lane.rows
        self._lead = max(LEAD_VALUES // (phase.chains * dispatcher.width), 16)

    @property
    def anchors(self) -> Anchors:
        return [lane.anchor for lane in self.lanes]

    @property
    def is_busy(self) -> bool:
        return any(lane.due for lane in self.lanes)

    def advance(self, goal: int) -> Rows | None:
        """Work toward this many rows for a moment. Returns the new ones that every chain has."""
        recovered = self.dispatch(goal)
        if min(lane.rows for lane in self.lanes) <= self.taken:
            self.collect(0 if recovered else WAIT)
            if not self.dispatcher.pool.is_inline:
                self.dispatch(goal)  # so that actors work while we store
        return self.take(goal)

    def raise_failure(self, goal: int) -> None:
        """One that lies beyond the goal waits, as the run may stop before it."""
        for lane in self.lanes:
            if lane.failure and lane.rows < goal:
                raise lane.failure

    def dispatch(self, goal: int) -> bool:
        """Returns whether a chain went on from a stored segment."""
        dispatcher, recovered = self.dispatcher, False
        goal = min(goal, min(lane.rows for lane in self.lanes) + self._lead)
        for chain, lane in sorted(enumerate(self.lanes), key=lambda pair: pair[1].rows):
            if lane.due or lane.failure or lane.rows >= goal:
                continue
            if dispatcher.recoverable and self._recover(chain, lane):
                recovered = True
            elif dispatcher.pool.has_room():
                # After a crash, shorter tasks save what comes before it.
                seconds = dispatcher.task_seconds / 2**lane.crashes
                task = Task(self.phase, chain, lane.end, goal, seconds, dict(known_code))
                lane.began = time.time()
                lane.due = lane.began + 2 * seconds + 3
                dispatcher.pool.submit(task, chain)
        return recovered

    def _recover(self, chain: int, lane: Lane) -> bool:
        key, dispatcher = segment_key(self.phase.index, chain, lane.end), self.dispatcher
        segment = recover(dispatcher.bucket, key) if key in dispatcher.recoverable else None
        dispatcher.recoverable.discard(key)
        if segment:
            lane.accept(segment)
        return segment is not None

    def collect(self, timeout: float) -> None:
        for task, result in self.dispatcher.pool.collect(timeout):
            if task.phase.index == self.phase.index:
                self._receive(task, result)
        now = time.time()
        for lane in self.lanes:
            lane.status.overdue_since = lane.began if lane.due and now > lane.due else None

    def _receive(self, task: Task, result: Delivery | Lost) -> None:
        lane = self.lanes[task.chain]
        lane.due = None
        if isinstance(result, Lost):
            lane.crashes += 1
            lane.status.restarts += 1
            if lane.crashes >= CRASHES:
                lane.failure = RunError(
                    f"The actor of chain {task.chain} died {CRASHES} times in a row at row "
                    f"{lane.rows} of {self.phase.kind} ({result.cause}). The model may crash "
                    "or run out of memory there; `mcmc resume --inline` meets it in one process."
                )
            return
        segment, lane.failure = result.segment, result.failure
        if segment and result.uncommitted:
            segment = commit(self.dispatcher.bucket, task.key, segment)
        if segment:
            lane.accept(segment)

    def take(self, goal: int) -> Rows | None:
        stop = min(goal, *(lane.rows for lane in self.lanes))
        if stop <= self.taken:
            return None
        each = [lane.take(self.taken, stop) for lane in self.lanes]
        self.taken = stop
        return {name: np.stack([rows[name] for rows in each]) for name in each[0]}
