"""The coordinator's own cost as workers are added: real actors, and then simulated ones."""

import contextlib
import tempfile
import time
from collections import deque
from unittest import mock

import numpy as np

import runner
from runner.coordinator import launch
from runner.workers.actors import ActorPool
from runner.workers.chains import BatchTask
from runner.workers.inline import InlinePool
from scripts.measure.tables import print_table

SECONDS_A_CALL = 0.05  # what the simulated workers say that the density takes


class Simulated(InlinePool):
    """Many workers whose results come one at a time, which is the coordinator's worst case."""

    def __init__(self, size):
        super().__init__()
        self.size, self.queue, self.working = size, deque(), 0.0

    def has_room(self):
        return len(self.queue) < self.size

    def submit(self, task, affinity):
        self.queue.append(task)

    def collect(self, timeout):
        if not self.queue:
            return []
        task, began = self.queue.popleft(), time.process_time()
        result = self._worker.run(task)
        if isinstance(task, BatchTask):
            result = result._replace(seconds=SECONDS_A_CALL * task.places.size)
        self.working += time.process_time() - began
        return [(task, result)]


def log_prob(theta):
    return -0.5 * np.sum(theta**2)


def slow_log_prob(theta):
    time.sleep(0.002)
    return log_prob(theta)


def _row(workers, chains, is_simulated):
    pool, kind = Simulated(workers), Simulated if is_simulated else ActorPool
    with contextlib.ExitStack() as stack:
        submit = stack.enter_context(
            mock.patch.object(kind, "submit", autospec=True, side_effect=kind.submit)
        )
        if is_simulated:
            stack.enter_context(mock.patch.object(launch, "open_pool", lambda *_: pool))
        out, began = stack.enter_context(tempfile.TemporaryDirectory()), time.process_time()
        options = {"workers": workers, "chains": chains, "ess": 20_000, "seed": 1, "out": out}
        function = log_prob if is_simulated else slow_log_prob
        tree = runner.sample(function, initial=np.ones(5), progress=False, **options)
        seconds, calls = time.process_time() - began - pool.working, tree.attrs["evaluations"]
    draws, tasks = chains * tree.posterior.sizes["draw"], submit.call_count
    return [
        f"{workers:,} {'simulated' if is_simulated else 'actors'}",
        *(f"{count:,}" for count in (chains, calls, draws, tasks)),
        f"{seconds:.1f}",
        f"{1e6 * seconds / calls:.0f}",
    ]


def measure():
    _row(1, 4, True)  # compiles
    rows = [_row(workers, 4, False) for workers in (4, 16)]
    rows += [_row(workers, 4, True) for workers in (10, 100, 1000)]
    rows += [_row(workers, workers, True) for workers in (100, 1000)]
    header = ["Workers", "Chains", "Calls", "Draws", "Tasks", "Coordinator's CPU, s", "µs a call"]
    print_table(header, rows)
