"""A pool of Ray actors. They hold no state that matters, so a dead one is simply replaced."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.options import Options
from runner.workers import Lost, WorkerFactory
from runner.workers.connection import connected, cores, is_local
from samplers.errors import RunError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
FAILED_STARTS = 8  # in a row, for one place in the pool


def _actor_class() -> type:
    """Made in a function so that it is sent by value, and can run before our packages load."""
    root, variables = str(Path(__file__).parents[2]), THREAD_VARIABLES

    class ChainActor:
        def __init__(self, threads: int) -> None:
            import os
            import sys

            os.environ.update(dict.fromkeys(variables, str(threads)))
            # Ray puts the user's folder first, where a runner.py would shadow our package.
            sys.path.insert(0, root)
            import runner.workers.chains  # noqa: F401

            sys.path.remove(root)
            self.worker: Any = None

        def begin(self, factory: Any) -> None:
            self.worker = factory()

        def run(self, task: Any) -> Any:
            return self.worker.run(task)

        def halt(self) -> None:
            if self.worker:
                self.worker.halt()

    return ChainActor


@dataclass
class Place:
    actor: Any
    awaited: Any = None  # its start, or its task
    task: Any = None
    failed_starts: int = 0


class ActorPool:
    is_inline = False

    def __init__(self, options: Options, wanted: int, per_core: int) -> None:
        self._options, self._places = options, list[Place]()
        cpus = options.cpus_per_chain or options.threads
        most = max(int(per_core * cores() / cpus), 1) if is_local(options.address) else wanted
        self.size = min(options.workers or most, wanted)
        self._demands: dict[str, Any] = {"num_cpus": cpus, "resources": options.resources}
        self._connection = contextlib.ExitStack()
        # Ray's processes die with the thread that starts them, so this one lasts until `close`.
        self._thread = ThreadPoolExecutor(1, "ray")
        self._ray: Any = None

    def connect(self) -> None:
        self._started = self._thread.submit(self._connect, self._demands["num_cpus"])
        if self._options.address not in (None, "local") or "RAY_ADDRESS" in os.environ:
            self._started.result()  # a wrong address is refused before anything is written

    def _connect(self, cpus: float) -> Any:
        resources = {name: need * self.size for name, need in self._options.resources.items()}
        connection = connected(self._options.address, cpus * self.size, resources)
        ray = self._connection.enter_context(connection)
        # On a cluster, actors that find no room stay pending, and start when a node joins.
        remote = ray.remote(max_concurrency=2, scheduling_strategy="SPREAD", **self._demands)
        self._class = remote(_actor_class())
        self._places = [Place(self._new_actor()) for _ in range(self.size)]
        return ray

    def _new_actor(self) -> Any:
        return self._class.remote(self._options.threads)

    def start(self, factory: WorkerFactory) -> None:
        self._ray = self._started.result()
        self._factory = self._ray.put(factory)
        for place in self._places:
            place.awaited = place.actor.begin.remote(self._factory)

    def has_room(self) -> bool:
        return any(place.awaited is None for place in self._places)

    def submit(self, task: Any, affinity: int) -> None:
        first = affinity % self.size
        place = next(p for p in self._places[first:] + self._places if p.awaited is None)
        place.task, place.awaited = task, place.actor.run.remote(task)

    def collect(self, timeout: float) -> list[tuple[Any, Any]]:
        busy = {place.awaited: place for place in self._places if place.awaited is not None}
        if not busy:
            time.sleep(timeout)
            return []
        ready, _ = self._ray.wait(list(busy), timeout=timeout)
        if ready and len(busy) > 1:
            ready, _ = self._ray.wait(list(busy), num_returns=len(busy), timeout=0)
        ended = [(busy[awaited].task, self._result(busy[awaited])) for awaited in ready]
        return [(task, result) for task, result in ended if task is not None]

    def _result(self, place: Place) -> Any:
        errors, awaited, was_starting = self._ray.exceptions, place.awaited, place.task is None
        place.awaited = place.task = None
        try:
            result = self._ray.get(awaited)
        except errors.RayTaskError as error:
            if isinstance(error.cause, RunError):
                raise error.cause from None
            raise RunError(f"An actor failed:\n{error.traceback_str}") from None
        except errors.RayError as error:  # a dead actor or node, or a result lost with one
            place.failed_starts += was_starting
            if place.failed_starts >= FAILED_STARTS:
                raise RunError(
                    f"Actors die as they start. Is mcmc-runner installed on every node?\n{error}"
                ) from None
            self._ray.kill(place.actor)
            place.actor = self._new_actor()
            place.awaited = place.actor.begin.remote(self._factory)
            return Lost(type(error).__name__)
        place.failed_starts = 0
        return result

    def halt(self) -> None:
        for place in self._places:
            if place.task is not None:
                place.actor.halt.remote()

    def close(self) -> None:
        self._thread.submit(self._disconnect).result()
        self._thread.shutdown()

    def _disconnect(self) -> None:
        with self._connection:
            for place in self._places:
                self._started.result().kill(place.actor)
