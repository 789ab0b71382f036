"""What a coordinator says about its run, as it goes and at the end."""

import os
import shlex
import socket
import time
from typing import Any, Literal

import msgspec

State = Literal["running", "converged", "not_converged", "interrupted", "failed"]
POOR_BFMI = 0.3  # Betancourt 2016
HEARTBEAT = 2.0
SILENCE = 30.0  # seconds without a heartbeat after which a run counts as dead


class ChainStatus(msgspec.Struct):
    rows: int = 0  # in the present stage
    restarts: int = 0
    overdue_since: float | None = None


class Status(msgspec.Struct, kw_only=True):
    status: State = "running"
    run: str = ""
    stage: str = "starting"
    draws: int = 0
    checked: int = 0  # the draws on which the diagnostics rest
    rhat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    acceptance: list[float | None] = []
    evaluations: int = 0
    reasons: list[str] = []
    notes: list[str] = []
    seed: int | None = None
    sampler: list[str] = []
    target: dict[str, Any] = {}
    log_evidence: float | None = None
    log_evidence_error: float | None = None
    why_no_evidence: str = ""
    bfmi: float | None = None
    progress: float = 0.0
    seconds: float = 0.0
    seconds_left: float | None = None
    chains: list[ChainStatus] = []
    pending: str = ""  # what the actors that have not started need
    heartbeat: float = 0.0
    host: str = ""
    pid: int = 0

    @property
    def resume_command(self) -> str:
        return shlex.join(["mcmc", "resume", self.run])

    def beat(self) -> None:
        self.heartbeat, self.host, self.pid = time.time(), socket.gethostname(), os.getpid()

    def is_alive(self) -> bool:
        if self.host == socket.gethostname():
            try:
                os.kill(self.pid, 0)
            except ProcessLookupError:
                return False
            except PermissionError:
                pass
        return time.time() - self.heartbeat < SILENCE

    def count_only(self, draws: int, chains: int) -> None:
        """Those in the trace. A killed coordinator had more in memory, which `resume` restores."""
        self.draws, self.chains = draws, self.chains or [ChainStatus() for _ in range(chains)]
        if self.checked > draws:
            self.checked, self.rhat, self.ess_bulk, self.ess_tail = 0, None, None, None

    def delays(self) -> list[str]:
        return [self.pending] * bool(self.pending) + [
            f"Chain {number} has given no draw since {clock_time(chain.overdue_since)}."
            for number, chain in enumerate(self.chains)
            if chain.overdue_since
        ]


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))
