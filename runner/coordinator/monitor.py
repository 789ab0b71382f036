"""The kept draws of a sampling phase: judging them, and saying how they stand."""

import time

import numpy as np

from runner.columns import Sample
from runner.convergence import pacing
from runner.convergence.findings import Circumstances
from runner.convergence.rule import Verdict, judge
from runner.options import Options
from runner.store.status import Status
from runner.store.trace import Check, Trace
from samplers import mixing
from samplers.chain import Chain
from samplers.phase import Phase, Rows
from samplers.program import Program
from samplers.starts import resting_ranges
from samplers.tuning.ladder import log_evidence_terms
from samplers.tuning.outset import mode_places


class Monitor:
    def __init__(
        self, trace: Trace, first: Phase, phase: Phase, target: Options, status: Status
    ) -> None:
        self.trace, self.mark, self.phase = trace, trace.mark, phase
        self.target, self.status = target, status
        moves = list(Chain(trace.program, phase, 0, 0).steps)
        expected = int(min(target.ess / target.chains, target.draw_limit))
        self.table = trace.begin_sampling(phase, moves, expected)
        self.circumstances = _circumstances(trace.program, first, phase, target)
        if not self.mark.next_check or self.mark.target != target.target:
            self.mark.next_check = max(self.table.draws, pacing.first_check(target, phase.rows))
            self.mark.target, self.mark.watchlist = target.target, []
        self._projected = float(self.mark.next_check)
        self._began = time.monotonic(), self.table.draws
        if self.mark.history and self.mark.history[-1].phase == phase.index:
            self._show(self.mark.history[-1])
        self.count()

    @property
    def sample(self) -> Sample:
        table, trace = self.table, self.trace
        return Sample(
            table.chains, table.draws, trace.program.variables, trace.statistics, table.read
        )

    @property
    def evaluations(self) -> int:
        """In this phase."""
        return self.status.evaluations - self.phase.evaluations

    def append(self, rows: Rows) -> None:
        self.trace.append(self.phase, rows)
        status, (since, draws_then) = self.status, self._began
        status.draws = self.table.draws
        projected = max(self._projected, self.mark.next_check)
        status.progress = min(status.draws / projected, 0.99)
        pace = (time.monotonic() - since) / (status.draws - draws_then)
        status.seconds_left = pace * (projected - status.draws) if status.checked else None

    def count(self) -> None:
        """Set the status from the stored draws, so that it doesn't depend on how they came."""
        status, sample = self.status, self.sample
        status.draws = sample.draws
        status.evaluations = self.phase.evaluations + int(sample.statistic("n_evaluations").sum())
        if sample.draws:
            status.acceptance = sample.statistic("acceptance_rate")[0].mean(axis=1).tolist()

    def check(self, *, in_full: bool = False) -> Verdict:
        draws, mark = self.table.draws, self.mark
        watchlist = None if in_full else mark.watchlist
        verdict = judge(self.sample, self.target, self.circumstances, watchlist)
        numbers = (verdict.rhat, verdict.ess_bulk, verdict.ess_tail)
        finite = (
            number if number is not None and np.isfinite(number) else None for number in numbers
        )
        check = Check(self.phase.index, draws, self.status.evaluations, *finite)
        if not any((old.phase, old.draws) == (check.phase, draws) for old in mark.history[-1:]):
            mark.history.append(check)
        self._show(check)
        return verdict

    def plan(self, verdict: Verdict) -> None:
        self.mark.next_check = pacing.next_check(
            self.table.draws, verdict.need, verdict.ess, self.target
        )
        self.mark.watchlist = verdict.watchlist
        self._projected = min(self.table.draws * verdict.need, self.target.draw_limit)

    def _show(self, check: Check) -> None:
        status = self.status
        status.checked, status.rhat = check.draws, check.rhat
        status.ess_bulk, status.ess_tail = check.ess_bulk, check.ess_tail

    def weigh_evidence(self) -> None:
        tempering, sample = self.phase.tempering, self.sample
        if tempering and sample.draws >= mixing.FEWEST_DRAWS:
            hit_rate = 1 - sample.statistic("misses")[0] / self.phase.thin
            tilts = np.moveaxis(sample.statistic("tilt"), 0, 2)
            self.status.log_evidence, errors = log_evidence_terms(tempering.powers, tilts, hit_rate)
            self.status.log_evidence_error = float(mixing.standard_error(errors[None])[0])


def _circumstances(program: Program, first: Phase, phase: Phase, target: Options) -> Circumstances:
    return Circumstances(
        thin=phase.thin,
        warmup_steps=phase.progress.steps,
        has_neck=phase.progress.has_neck,
        groups=target.groups,
        mode_weights=tuple(phase.modes.weights) if phase.modes else (),
        mode_places=tuple(mode_places(program, phase.modes)) if phase.modes else (),
        resting=resting_ranges(program, first.starts),
    )
