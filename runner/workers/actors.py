"""A pool of Ray actors. They hold no state that matters, so a dead one is simply replaced."""

import contextlib
import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.options import Options
from runner.workers import Lost, WorkerFactory
from runner.workers.connection import connected, cores, is_local
from samplers.errors import InputError, RunError
from samplers.native.build import known_code

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
FAILED_STARTS = 8  # in a row, for one place in the pool
BUILT_IN = {"GPU": "num_gpus", "memory": "memory"}  # resources that Ray finds by itself
PATIENCE = 5.0  # seconds, after which we say what pending actors need


def _actor_class() -> type:
    """Made in a function so that it is sent by value, and can run before our packages load."""
    root, variables = str(Path(__file__).parents[2]), THREAD_VARIABLES

    class ChainActor:
        def __init__(self, threads: int) -> None:
            import sys

            os.environ.update(dict.fromkeys(variables, str(threads)))
            # Ray puts the user's folder first, where a runner.py would shadow our package.
            sys.path.insert(0, root)
            import runner.workers.chains  # noqa: F401

            sys.path.remove(root)
            self.worker: Any = None

        def begin(self, factory: Any) -> None:
            self.worker = factory()

        def run(self, task: Any, code: Any) -> Any:
            from samplers.native.build import known_code

            known_code.update(code)
            return self.worker.run(task)

        def halt(self) -> None:
            if self.worker:
                self.worker.halt()

    return ChainActor


@dataclass
class Place:
    number: int
    actor: Any
    task: Any = None  # None while it starts, too
    failed_starts: int = 0
    code: set[str] = field(default_factory=set)  # the keys of the machine code that it has


class ActorPool:
    is_inline = False

    def __init__(self, options: Options, wanted: int, per_core: int) -> None:
        self._options, self._places = options, list[Place]()
        if "CPU" in options.resources:
            raise InputError("Give the CPUs of an actor as --cpus-per-chain, not as a resource.")
        cpus = options.cpus_per_chain or options.threads
        most = max(int(per_core * cores() / cpus), 1) if is_local(options.address) else wanted
        self.size = min(options.workers or most, wanted)
        self._needs = {"CPU": cpus, **options.resources}
        self._is_local = is_local(options.address)
        self._idle: dict[int, Place] = {}
        self._busy: dict[Any, Place] = {}  # by what each awaits
        self._pending, self._asked_at = "", math.inf
        self._connection = contextlib.ExitStack()
        # Ray's processes die with the thread that starts them, so this one lasts until `close`.
        self._thread = ThreadPoolExecutor(1, "ray")
        self._ray: Any = None

    def connect(self) -> None:
        self._started = self._thread.submit(self._connect)
        if not self._is_local or self._needs.keys() & BUILT_IN:
            self._started.result()  # what is wrong is refused before anything is written

    def _connect(self) -> Any:
        custom = {n: need for n, need in self._options.resources.items() if n not in BUILT_IN}
        supply = {name: need * self.size for name, need in custom.items()}
        connection = connected(self._options.address, self._needs["CPU"] * self.size, supply)
        ray = self._connection.enter_context(connection)
        built_in = {name: self._needs[name] for name in self._needs.keys() & BUILT_IN}
        for name, need in built_in.items() if self._is_local else ():
            if (present := ray.cluster_resources().get(name, 0)) < need:
                raise InputError(
                    f"Each actor needs {name}={need:g}, and Ray finds {present:g} on this machine."
                )
            self.size = min(self.size, int(present / need))
        # On a cluster, actors that find no room stay pending, and start when a node joins.
        self._class = ray.remote(
            max_concurrency=2,
            scheduling_strategy="SPREAD",
            num_cpus=self._needs["CPU"],
            resources=custom,
            **{BUILT_IN[name]: need for name, need in built_in.items()},
        )(_actor_class())
        self._places = [Place(number, self._new_actor()) for number in range(self.size)]
        return ray

    def _new_actor(self) -> Any:
        return self._class.remote(self._options.threads)

    def start(self, factory: WorkerFactory) -> None:
        self._ray = self._started.result()
        self._factory = self._ray.put(factory)
        self._first_code, self._asked_at = set(known_code), time.monotonic()
        for place in self._places:
            self._begin(place)

    def _begin(self, place: Place) -> None:
        place.code = set(self._first_code)
        self._busy[place.actor.begin.remote(self._factory)] = place

    def has_room(self) -> bool:
        return bool(self._idle)

    def submit(self, task: Any, affinity: int) -> None:
        place = self._idle.pop(affinity % self.size, None) or self._idle.popitem()[1]
        code = {key: known_code[key] for key in known_code.keys() - place.code}
        place.task, place.code = task, place.code.union(code)
        self._busy[place.actor.run.remote(task, code)] = place

    def collect(self, timeout: float) -> list[tuple[Any, Any]]:
        if not (busy := list(self._busy)):
            time.sleep(timeout)
            return []
        ready, _ = self._ray.wait(busy, timeout=timeout)
        if ready and len(busy) > 1:
            ready, _ = self._ray.wait(busy, num_returns=len(busy), timeout=0)
        ended = [(self._busy[awaited].task, self._result(awaited)) for awaited in ready]
        return [(task, result) for task, result in ended if task is not None]

    def pending(self) -> str:
        if not self._is_local and time.monotonic() > self._asked_at + PATIENCE:
            self._pending, self._asked_at = "", time.monotonic()
            if count := sum(place.task is None for place in self._busy.values()):
                free = self._ray.available_resources()
                needs = ", ".join(f"{name}={need:g}" for name, need in self._needs.items())
                left = ", ".join(f"{name}={free.get(name, 0):g}" for name in self._needs)
                self._pending = (
                    f"Waiting for {count} of {self.size} actors to start. Each needs {needs} on "
                    f"one node, and the cluster has {left} free."
                )
        return self._pending

    def _result(self, awaited: Any) -> Any:
        errors, place = self._ray.exceptions, self._busy.pop(awaited)
        was_starting, place.task = place.task is None, None
        self._idle[place.number] = place
        try:
            result = self._ray.get(awaited)
        except errors.RayTaskError as error:
            if isinstance(error.cause, RunError):
                raise error.cause from None
            raise RunError(f"An actor failed:\n{error}") from None
        except errors.RayError as error:  # a dead actor or node, or a result lost with one
            place.failed_starts += was_starting
            if place.failed_starts >= FAILED_STARTS:
                raise RunError(
                    f"Actors die as they start. Is mcmc-runner installed on every node?\n{error}"
                ) from None
            self._ray.kill(place.actor)
            place.actor = self._new_actor()
            self._begin(self._idle.pop(place.number))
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
