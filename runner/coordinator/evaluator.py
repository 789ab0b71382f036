"""Spreading a batch of evaluations over the workers, and storing those that were costly."""

import hashlib
import math
import time
from collections.abc import Callable

import numpy as np

from runner.coordinator.feed import CRASHES, WAIT, Dispatcher
from runner.store.segments import Segment, commit, recover
from runner.store.status import ChainStatus
from runner.workers import Lost
from runner.workers.chains import BatchTask, Evaluation
from samplers.adaptation.batches import Batch
from samplers.adaptation.phase import Phase
from samplers.arrays import Indices, Matrix, Vector
from samplers.chain.snapshot import Snapshot
from samplers.errors import RunError
from samplers.model.program import Program

ROUND_TRIP = 0.002  # seconds; less work than this is not worth an actor of its own
WORTH_STORING = 1e-4  # seconds a point
BLOCK = 256  # points in one call of a vectorised density
Key = tuple[bool, bytes]  # whether it has the gradient, and the position


class Evaluator:
    """The clock decides who evaluates a point and whether it is stored, and never its value."""

    def __init__(
        self,
        program: Program,
        dispatcher: Dispatcher,
        statuses: list[ChainStatus],
        attend: Callable[[], None],
    ) -> None:
        self.dispatcher, self.statuses, self.attend = dispatcher, statuses, attend
        self.program = program
        self.seconds_a_point: float | None = None
        self.row = 0  # of the phase; what is stored now may go once the trace has passed it
        self._known: dict[Key, Vector] = {}
        self._unsaved: list[tuple[Batch, Matrix]] = []
        self._saved_at = time.monotonic()

    def begin(self, phase: Phase) -> None:
        self.phase, self.row, self._known, self._unsaved = phase, 0, {}, []
        for key in self.dispatcher.recoverable:
            is_ours = key.startswith(f"segments/{phase.index}-") and "-evaluated-" in key
            if is_ours and (segment := recover(self.dispatcher.bucket, key)):
                positions, values = segment.rows["positions"], segment.rows["values"]
                with_gradient = values.shape[1] > Batch(positions).blank(self.program).shape[1]
                self._known |= _by_key(Batch(positions, with_gradient), values)

    def remember(self, batch: Batch, values: Matrix) -> None:
        """Until each is asked for again."""
        self._known |= _by_key(batch, values)

    def values(self, batch: Batch) -> Matrix:
        values, waiting = batch.blank(self.program), np.arange(len(batch.positions))
        if self._known:
            found = [self._known.pop((batch.with_gradient, p.tobytes()), None) for p in batch[0]]
            waiting = waiting[[row is None for row in found]]
            for place, row in enumerate(found):
                values[place] = 0 if row is None else row
        pool, running, crashes = self.dispatcher.pool, dict[int, float](), 0
        share = math.ceil(waiting.size / pool.size)
        while waiting.size or running:
            self.attend()
            while waiting.size and pool.has_room():
                places, waiting = np.split(waiting, [self._task_size(waiting, share, crashes)])
                pool.submit(self._task(batch, places), 0)
                running[places[0]] = time.time()
            for task, result in pool.collect(WAIT):
                if not isinstance(task, BatchTask) or running.pop(task.places[0], None) is None:
                    continue  # of a phase that has ended
                crashes = self._crashes_after(result, crashes)
                if isinstance(result, Lost) or result.values is None:
                    waiting = np.concatenate([task.places, waiting])
                else:
                    values[task.places] = result.values
                    self._note(task.batch, result.values, result.seconds)
            oldest = next(iter(running.values()), math.inf)
            is_late = time.time() > oldest + 2 * self.dispatcher.task_seconds + 3
            self.statuses[0].overdue_since = oldest if is_late else None
        return values

    def _task(self, batch: Batch, places: Indices) -> BatchTask:
        part = batch._replace(positions=batch.positions[places])
        return BatchTask(part, places, self.phase.uncompiled, self.phase.seams)

    def _task_size(self, waiting: Indices, share: int, crashes: int) -> int:
        if self.program.batched:  # a row's rounding may depend on its company
            return int(np.sum(waiting[:BLOCK] // BLOCK == waiting[0] // BLOCK))
        if not self.seconds_a_point:
            return 1
        seconds = max(share * self.seconds_a_point, ROUND_TRIP)
        # After a crash, shorter tasks save what comes before it.
        seconds = min(seconds, self.dispatcher.task_seconds) / 8**crashes
        return max(round(seconds / self.seconds_a_point), 1)

    def _crashes_after(self, result: Evaluation | Lost, crashes: int) -> int:
        if not isinstance(result, Lost):
            if result.failure:
                raise result.failure
            return crashes
        self.statuses[0].restarts += 1
        if crashes + 1 >= CRASHES + self.dispatcher.pool.size:
            raise RunError(
                f"Actors died {crashes + 1} times on one batch of points ({result.cause}). The "
                "model may crash or run out of memory there; `mcmc resume --inline` meets it in "
                "one process."
            )
        return crashes + 1

    def _note(self, batch: Batch, values: Matrix, seconds: float) -> None:
        latest = seconds / len(values)
        self.seconds_a_point = (latest + (self.seconds_a_point or latest)) / 2
        if latest > WORTH_STORING:
            self._unsaved.append((batch, values))
        if time.monotonic() - self._saved_at > self.dispatcher.task_seconds:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        for kind in {batch.with_gradient for batch, _ in unsaved}:
            parts = [(batch.positions, values) for batch, values in unsaved if batch[1] == kind]
            positions, values = map(np.concatenate, zip(*parts, strict=True))
            digest = hashlib.sha256(positions.tobytes() + values.tobytes()).hexdigest()[:16]
            key = f"segments/{self.phase.index}-0-{self.row}-evaluated-{digest}.zip"
            rows = {"positions": positions, "values": values}
            commit(self.dispatcher.bucket, key, Segment(rows, Snapshot(rows=self.row)))


def _by_key(batch: Batch, values: Matrix) -> dict[Key, Vector]:
    rows = zip(batch.positions, values, strict=True)
    return {(batch.with_gradient, position.tobytes()): row for position, row in rows}
