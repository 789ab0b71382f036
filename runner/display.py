"""A run as people watch it: a live table on a terminal, plain lines in a log."""

import time
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from runner.store.status import POOR_BFMI, Status

LOG_PAUSE = 5.0  # seconds between lines, at first
MOST_CHAINS = 8  # rows of the table
HEADLINES = {
    "converged": ("Converged", "bold green"),
    "not_converged": ("NOT converged", "bold red"),
    "running": ("Running", "bold"),
    "interrupted": ("Interrupted", "bold yellow"),
    "failed": ("Failed", "bold red"),
}


def console(*, stderr: bool = False, **options: Any) -> Console:
    """Users' names stay text: nothing in them is markup."""
    plain: Any = {"markup": False, "emoji": False, "highlight": False}
    return Console(stderr=stderr, **plain, **options)


def figure(value: float | None, style: str) -> str:
    return "-" if value is None or value != value else format(value, style)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(min(seconds, 1e9))))


def diagnostics(status: Any) -> str:
    bulk, tail = figure(status.ess_bulk, ",.0f"), figure(status.ess_tail, ",.0f")
    return f"R-hat {figure(status.rhat, '.4f')}, bulk ESS {bulk}, tail ESS {tail}"


def _time_left(status: Status) -> str:
    return "" if status.seconds_left is None else f", about {_duration(status.seconds_left)} left"


def line(status: Status) -> str:
    parts = [f"{status.evaluations:,} evaluations"]
    if status.draws:
        parts += [f"{status.draws:,} draws", diagnostics(status)]
    if rates := status.acceptance[:MOST_CHAINS]:
        parts.append("acceptance " + " ".join(figure(rate, ".2f") for rate in rates))
    text = f"[{_duration(status.seconds)}] {status.stage}: {', '.join(parts)}{_time_left(status)}"
    return " ".join([text, *status.delays()])


def table(status: Status) -> Group:
    goals = Table("", "worst", "target", box=None, pad_edge=False)
    target, ess = status.target, f"≥ {status.target.get('ess', 0):,.0f}"
    goals.add_row("R-hat", figure(status.rhat, ".4f"), f"< {target.get('rhat')}")
    goals.add_row("bulk ESS", figure(status.ess_bulk, ",.0f"), ess)
    goals.add_row("tail ESS", figure(status.ess_tail, ",.0f"), ess)
    chains = Table("chain", "draws", "acceptance", "restarts", box=None, pad_edge=False)
    rates = status.acceptance or [None] * len(status.chains)
    for number, (chain, rate) in enumerate(zip(status.chains[:MOST_CHAINS], rates, strict=False)):
        chains.add_row(str(number), f"{chain.rows:,}", figure(rate, ".2f"), str(chain.restarts))
    if len(status.chains) > MOST_CHAINS:
        chains.add_row(f"+{len(status.chains) - MOST_CHAINS}")
    both = Table.grid(padding=(0, 6))
    both.add_row(chains, goals)
    bar = Table.grid(padding=(0, 2))
    elapsed = f"{status.progress:.0%}, {_duration(status.seconds)}{_time_left(status)}"
    bar.add_row(Text(status.stage, "bold"), ProgressBar(1, status.progress, 28), Text(elapsed))
    return Group(bar, both, *(Text(delay, "yellow") for delay in status.delays()))


def outcome(status: Status) -> Text:
    text = Text.assemble(HEADLINES[status.status])
    text.append(
        f": {len(status.chains)} chains of {status.draws:,} draws" if status.chains else "."
    )
    if status.chains:
        text.append(f", {status.evaluations:,} evaluations, {_duration(status.seconds)}.")
    if status.checked:
        text.append(f"\n{diagnostics(status)} (the worst, at {status.checked:,} draws).")
    if status.log_evidence is not None:
        error = figure(status.log_evidence_error, ".3f")
        text.append(
            f"\nLog evidence {status.log_evidence:.3f} ± {error}, if the prior is normalised."
        )
    elif status.why_no_evidence and status.status == "converged":
        text.append(f"\nThe evidence is withheld: {status.why_no_evidence}")
    if status.bfmi is not None and status.bfmi < POOR_BFMI:
        text.append(f"\nThe BFMI is poor, {status.bfmi:.2f}: the energy changes slowly.")
    for reason in status.reasons:
        text.append(f"\n- {reason}")
    if status.status in ("interrupted", "failed"):
        text.append(f"\nNothing stored is lost. Go on with: {status.resume_command}")
    return text


class Watcher:
    """An observer that writes to standard error. Unless told, only where people are watching."""

    def __init__(self, shown: bool | None = True) -> None:
        self.screen = console(stderr=True)
        self.latest: Status | None = None
        is_notebook = self.screen.is_jupyter
        self.is_shown = self.screen.is_terminal or is_notebook if shown is None else shown
        is_live = find_spec("ipywidgets") if is_notebook else self.screen.is_terminal
        options: Any = {"transient": True, "auto_refresh": False, "redirect_stdout": False}
        self._live = Live(console=self.screen, **options) if is_live and self.is_shown else None
        self._said, self._due, self._stage = set[str](), 0.0, ""

    def __enter__(self) -> "Watcher":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, status: Status) -> None:
        self.latest = status
        if not self.is_shown:
            return
        for note in [f"Run: {status.run} (seed {status.seed})", *status.notes]:
            if note not in self._said:
                self._said.add(note)
                self.screen.print(note, style="dim", soft_wrap=True)
        is_due = time.monotonic() > self._due or status.stage != self._stage
        if status.status == "running" and is_due:
            pause = 0.2 if self._live else max(LOG_PAUSE, status.seconds / 50)
            self._stage, self._due = status.stage, time.monotonic() + pause
            if self._live:
                self._live.update(table(status), refresh=True)
            elif status.stage != "starting":
                self.screen.print(line(status), soft_wrap=True)

    def print_outcome(self) -> None:
        """Nothing, if the run never began."""
        if self.latest:
            self.screen.print(outcome(self.latest), soft_wrap=True)
