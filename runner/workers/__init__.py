"""Where work is done: in Ray actors or in this process, behind one interface."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from runner.options import Options


class Worker(Protocol):
    def run(self, task: Any) -> Any: ...

    def halt(self) -> None:
        """Called from another thread: make `run` return soon, now and from now on."""


Hire = Callable[[], Worker]


class Lost(NamedTuple):
    """The result of a task whose actor died."""

    cause: str


class Pool(Protocol):
    is_inline: bool

    def connect(self) -> None:
        """Begin to start Ray and the actors, in the background."""

    def start(self, hire: Hire) -> None: ...

    def has_room(self) -> bool: ...

    def submit(self, task: Any, affinity: int) -> None:
        """Tasks of one affinity go to one worker when it is free."""

    def collect(self, timeout: float) -> list[tuple[Any, Any]]:
        """The tasks that have ended, with their results."""

    def halt(self) -> None: ...

    def close(self) -> None: ...


def open_pool(options: Options, wanted: int) -> Pool:
    """For `wanted` tasks at a time."""
    if options.inline:
        from runner.workers.inline import InlinePool

        return InlinePool()
    from runner.workers.actors import ActorPool

    return ActorPool(options, wanted)
