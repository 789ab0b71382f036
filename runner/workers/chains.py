"""Advancing a chain for a while, and committing the result as a segment."""

import time
import warnings
from typing import NamedTuple

import numpy as np

from runner.store.bucket import Bucket, StoreError
from runner.store.location import bucket_at
from runner.store.segments import Segment, commit, segment_key
from samplers.adaptation.batches import Batch, evaluated
from samplers.adaptation.phase import Phase
from samplers.adaptation.probe import Prober
from samplers.adaptation.tasks import Tasks
from samplers.arrays import Indices, Matrix, Vector
from samplers.chain.advancing import Chain
from samplers.chain.compiling import leave_in_python
from samplers.chain.snapshot import Rows, Snapshot, generator_for, joined
from samplers.errors import InputError, RunError
from samplers.kernels.density import Density, Halted
from samplers.model.program import Program

SLICE = 0.2  # seconds between looks at the clock; a halt loses no more than this, or one row
WORTH_KEEPING = 0.25  # seconds of work; less is quicker to draw again than to store
LIVE_CHAINS = 16


class Task(NamedTuple):
    phase: Phase
    chain: int
    start: Snapshot | None
    goal: int  # rows
    seconds: float
    known: Matrix  # see `Target.known`

    @property
    def key(self) -> str:
        return segment_key(self.phase.index, self.chain, self.start)


class Delivery(NamedTuple):
    segment: Segment | None
    failure: RunError | None = None
    uncommitted: bool = False  # it should be stored, and this node cannot reach the store


class BatchTask(NamedTuple):
    """Part of a batch, to be evaluated."""

    batch: Batch
    places: Indices  # of its points in the whole
    uncompiled: list[str]
    seams: Vector


class Evaluation(NamedTuple):
    values: Matrix | None  # None if it was halted, or failed
    seconds: float
    failure: RunError | None = None


def row_maker(program: Program, phase: Phase, seed: int, number: int) -> Chain | Tasks:
    leave_in_python(program, phase.uncompiled)
    program.layout.place_seams(phase.seams)
    kind = Chain if phase.gives_draws else Prober
    return kind(program, phase, seed, number)


class ChainWorker:
    def __init__(self, program: Program, seed: int, bucket: Bucket | None) -> None:
        self.program, self.seed, self.bucket = program, seed, bucket
        self._live: dict[str, Chain | Tasks] = {}  # by the key of the segment that comes next
        self._phase = 0  # of those
        self._density: Density | None = None
        self._for_batches: tuple[list[str], Density] | None = None
        self._halted = False

    def halt(self) -> None:
        self._halted = True
        if self._density:
            self._density.halt()

    def run(self, task: Task | BatchTask) -> Delivery | Evaluation:
        with warnings.catch_warnings(action="ignore"):  # wild proposals provoke them
            return self._advanced(task) if isinstance(task, Task) else self._evaluated(task)

    @np.errstate(all="ignore")
    def _evaluated(self, task: BatchTask) -> Evaluation:
        if not self._for_batches or self._for_batches[0] != task.uncompiled:
            leave_in_python(self.program, task.uncompiled)
            self._for_batches = task.uncompiled, Density(self.program, generator_for(self.seed))
        self.program.layout.place_seams(task.seams)
        self._density, began, failure = self._for_batches[1], time.monotonic(), None
        try:
            if not self._halted:
                return Evaluation(evaluated(self._density, task.batch), time.monotonic() - began)
        except Halted:
            pass
        except RunError as error:
            self._for_batches, failure = None, error
        return Evaluation(None, 0.0, failure)

    def _advanced(self, task: Task) -> Delivery:
        began, parts, end, failure = time.monotonic(), list[Rows](), task.start, None
        try:
            chain, count = self._chain(task), 1
            while chain.rows < task.goal and not self._halted:
                before = time.monotonic()
                parts.append(chain.advance(min(count, task.goal - chain.rows)))
                end, now = chain.snapshot(), time.monotonic()
                if now - began > task.seconds:
                    break
                count = int(count * min(min(SLICE, task.seconds) / (now - before), 16)) + 1
            self._live[segment_key(task.phase.index, task.chain, end)] = chain
        except Halted:
            pass
        except RunError as error:
            failure = RunError(f"Chain {task.chain} failed. {error}")
        if not parts or end is None:
            return Delivery(None, failure)
        segment = Segment(joined(parts), end)
        if time.monotonic() - began < WORTH_KEEPING and not (failure or self._halted):
            return Delivery(segment)
        try:
            if self.bucket:
                return Delivery(commit(self.bucket, task.key, segment), failure)
        except StoreError:
            pass  # the coordinator tries too, and reports it
        return Delivery(segment, failure, uncommitted=True)

    def _chain(self, task: Task) -> Chain | Tasks:
        if task.phase.index != self._phase:
            self._live, self._phase = {}, task.phase.index
        live = self._live.pop(task.key, None)
        for stale in list(self._live)[:-LIVE_CHAINS]:
            del self._live[stale]
        chain = live or row_maker(self.program, task.phase, self.seed, task.chain)
        self._density = chain.density
        if task.known.size:
            chain.density.target.known = task.known
        if not live:
            chain.begin(task.start)
        return chain


def worker_for_run(seed: int, url: str, manifest: bytes | None, program: Program) -> ChainWorker:
    """A node that does not see the very same run writes nothing, so no run is scattered."""
    try:
        bucket = bucket_at(url)
        return ChainWorker(program, seed, bucket if bucket.get("run.json") == manifest else None)
    except (StoreError, InputError):
        return ChainWorker(program, seed, None)
