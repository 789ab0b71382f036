"""One worker in the calling thread, where a debugger can follow it."""

from typing import Any

from runner.workers import Worker, WorkerFactory


class InlinePool:
    is_inline, size = True, 1

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._waiting: list[Any] = []

    def connect(self) -> None:
        pass

    def start(self, factory: WorkerFactory) -> None:
        self._worker = factory()

    def has_room(self) -> bool:
        return not self._waiting

    def submit(self, task: Any, affinity: int) -> None:
        self._waiting.append(task)

    def collect(self, timeout: float) -> list[tuple[Any, Any]]:
        assert self._worker
        tasks, self._waiting = self._waiting, []
        return [(task, self._worker.run(task)) for task in tasks]

    def pending(self) -> str:
        return ""

    def halt(self) -> None:
        if self._worker:
            self._worker.halt()

    def close(self) -> None:
        self._worker = None
