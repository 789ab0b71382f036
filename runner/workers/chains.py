"""Advancing a chain for a while, and committing the result as a segment."""

import time
import warnings
from typing import NamedTuple

import numpy as np

from runner.store.bucket import Bucket, StoreError, bucket_at
from runner.store.segments import Segment, commit, segment_key
from samplers.adaptation.phase import Phase
from samplers.adaptation.probe import Prober
from samplers.adaptation.search import Searcher
from samplers.adaptation.tasks import Tasks
from samplers.chain.advancing import Chain
from samplers.chain.compiling import leave_in_python
from samplers.chain.snapshot import Rows, Snapshot
from samplers.errors import InputError, RunError
from samplers.kernels.density import Density, Halted
from samplers.model.program import Program
from samplers.native.build import MachineCode, known_code

SLICE = 0.2  # seconds between looks at the clock; a halt loses no more than this, or one row
WORTH_KEEPING = 0.25  # seconds of work; less is quicker to draw again than to store
LIVE_CHAINS = 16


class Task(NamedTuple):
    phase: Phase
    chain: int
    start: Snapshot | None
    goal: int  # rows
    seconds: float
    code: dict[str, MachineCode]

    @property
    def key(self) -> str:
        return segment_key(self.phase.index, self.chain, self.start)


class Delivery(NamedTuple):
    segment: Segment | None
    failure: RunError | None = None
    uncommitted: bool = False  # it should be stored, and this node cannot reach the store


def joined(parts: list[Rows], axis: int = 0) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def row_maker(program: Program, phase: Phase, seed: int, number: int) -> Chain | Tasks:
    leave_in_python(program, phase.uncompiled)
    kind = Chain if phase.gives_draws else Searcher if phase.is_search else Prober
    return kind(program, phase, seed, number)


class ChainWorker:
    def __init__(self, program: Program, seed: int, bucket: Bucket | None) -> None:
        self.program, self.seed, self.bucket = program, seed, bucket
        self._live: dict[str, Chain | Tasks] = {}  # by the key of the segment that comes next
        self._density: Density | None = None
        self._halted = False

    def halt(self) -> None:
        self._halted = True
        if self._density:
            self._density.halt()

    def run(self, task: Task) -> Delivery:
        known_code.update(task.code)
        began, parts, end, failure = time.monotonic(), list[Rows](), task.start, None
        try:
            with warnings.catch_warnings(action="ignore"):  # wild proposals provoke them
                chain = self._chain(task)
                count = 1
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
        live = self._live.pop(task.key, None)
        for stale in list(self._live)[:-LIVE_CHAINS]:
            del self._live[stale]
        chain = live or row_maker(self.program, task.phase, self.seed, task.chain)
        self._density = chain.density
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
