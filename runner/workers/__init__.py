"""Where work is done: in Ray actors or in this process, behind one interface."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from runner.options import Options

RETRIES = 2


class Worker(Protocol):
    def run(self, task: Any) -> Any: ...

    def halt(self) -> None:
        """Called from another thread: make `run` return soon, now and from now on."""


WorkerFactory = Callable[[], Worker]


class Lost(NamedTuple):
    """The result of a task whose actor died."""

    cause: str


class Pool(Protocol):
    is_inline: bool
    size: int

    def connect(self) -> None:
        """Begin to start Ray and the actors, in the background."""

    def start(self, factory: WorkerFactory) -> None: ...

    def has_room(self) -> bool: ...

    def submit(self, task: Any, affinity: int) -> None:
        """Tasks of one affinity go to one worker when it is free."""

    def collect(self, timeout: float) -> list[tuple[Any, Any]]:
        """The tasks that have ended, with their results."""

    def pending(self) -> str:
        """In words, what the workers that have long failed to start are waiting for."""

    def halt(self) -> None: ...

    def close(self) -> None: ...


def open_pool(options: Options, wanted: int, per_core: int = 2) -> Pool:
    """For `wanted` tasks at a time."""
    if options.inline:
        from runner.workers.inline import InlinePool

        return InlinePool()
    from runner.workers.actors import ActorPool

    return ActorPool(options, wanted, per_core)


def run_all(pool: Pool, tasks: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    """Each task with its result, as they end. One that keeps killing its actor gives Lost."""
    waiting, losses, running = list(reversed(tasks)), list[Any](), 0
    while waiting or running:
        while waiting and pool.has_room():
            pool.submit(waiting.pop(), 0)
            running += 1
        for task, result in pool.collect(0.2):
            running -= 1
            if isinstance(result, Lost) and losses.count(task) < RETRIES:
                losses.append(task)
                waiting.append(task)
            else:
                yield task, result
