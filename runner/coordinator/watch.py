"""What can end a run from outside: a signal, the time limit, or another coordinator."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from runner.store.bucket import StoreError
from runner.store.run import Run
from runner.store.status import HEARTBEAT, Status

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.number = number


class OutOfTime(Exception):
    """--max-time has passed."""


class Watch:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.cause: BaseException | None = None
        self._halt: Callable[[], None] | None = None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def stop(self, cause: BaseException) -> None:
        self.cause = self.cause or cause
        if self._halt:
            self._halt()

    def check(self) -> None:
        if self.cause:
            raise self.cause

    @contextlib.contextmanager
    def signals(self) -> Iterator[None]:
        """Within `gracefully` the first signal asks for a stop. Any other raises at once."""

        def handle(number: int, _frame: Any) -> None:
            if self._halt is None or isinstance(self.cause, Interrupted):
                raise Interrupted(number)
            self.cause = Interrupted(number)
            self._halt()

        ours = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, handle) for number in ours}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def gracefully(self, halt: Callable[[], None]) -> Iterator[None]:
        """`halt` may be called from a signal handler or from another thread."""
        self._halt = halt
        try:
            yield
        finally:
            self._halt = None

    @contextlib.contextmanager
    def beating(self, run: Run, status: Status, max_time: float | None) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT):
                try:
                    run.check_ours()
                    status.seconds = self.seconds
                    run.report(status)
                except StoreError:
                    pass  # if it lasts, the next write of draws reports it
                except Exception as error:  # superseded; and a run must not outlive its heartbeat
                    return self.stop(error)

        def time_out() -> None:
            if max_time and not ended.wait(min(max_time - self.seconds, threading.TIMEOUT_MAX)):
                self.stop(OutOfTime())

        run.report(status)
        threads = [threading.Thread(target=job, daemon=True) for job in (beat, time_out)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            ended.set()
            for thread in threads:
                thread.join()
