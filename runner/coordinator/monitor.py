"""The kept draws of a sampling phase: judging them, and saying how they stand."""

import time

import numpy as np

from runner.columns import Sample
from runner.convergence import pacing
from runner.convergence.findings import Circumstances, Finding
from runner.convergence.hazards import bfmi
from runner.convergence.pacing import GROWTH
from runner.convergence.rule import Verdict, judge
from runner.options import Options
from runner.store.status import Status
from runner.store.trace import Check, Trace
from samplers.adaptation.evidence import Evidence, from_ladder, from_weights, over_the_prior
from samplers.adaptation.integer_values import RETURNS, IntegerValues, usual_values
from samplers.adaptation.phase import Phase
from samplers.adaptation.places import mode_places
from samplers.adaptation.settings import SAMPLERS, unfit
from samplers.adaptation.starts import resting_ranges
from samplers.arrays import Vector
from samplers.chain.advancing import Chain
from samplers.chain.compiling import comparable, find_disagreement
from samplers.chain.snapshot import Rows, generator_for
from samplers.kernels.density import Density
from samplers.model.moves import OWN_MOVES
from samplers.model.program import Program

# Draws at which compiled code is compared with Python, which may be a hundred times slower.
FEWEST_COMPARED, MOST_COMPARED = 2, 128
EVALUATIONS_A_COMPARISON = 400
COMPARED_FROM = 1 << 16  # values, the latest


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
        drawing = int(sample.statistic("n_evaluations").sum())
        status.evaluations = self.phase.evaluations + drawing + self.mark.checking
        if sample.draws:
            status.acceptance = sample.statistic("acceptance_rate")[0].mean(axis=1).tolist()

    def check(self, *, in_full: bool = False) -> Verdict:
        draws, mark = self.table.draws, self.mark
        watchlist = None if in_full else mark.watchlist
        verdict = judge(self.sample, self.target, self.circumstances, watchlist)
        spent = 0
        if verdict.converged:
            findings, spent = self._untaken_values()
            verdict.findings.extend(findings)
        numbers = (verdict.rhat, verdict.ess_bulk, verdict.ess_tail)
        finite = (
            number if number is not None and np.isfinite(number) else None for number in numbers
        )
        check = Check(self.phase.index, draws, self.status.evaluations, *finite)
        if not any((old.phase, old.draws) == (check.phase, draws) for old in mark.history[-1:]):
            mark.history.append(check)
            mark.checking += spent
            self.status.evaluations += spent
        self._show(check)
        return verdict

    def find_disagreement(self, is_final: bool) -> list[str]:
        """The compiled functions that differ from Python among the draws."""
        sample, program, count = self.sample, self.trace.program, FEWEST_COMPARED
        if not comparable(program):
            return []
        if is_final:
            affordable = self.status.evaluations // EVALUATIONS_A_COMPARISON
            count = min(max(affordable, 4 * count), MOST_COMPARED)
        latest = sample.latest(COMPARED_FROM // (sample.chains * sample.posterior_width) + 1)
        draws = latest.read(np.arange(sample.posterior_width)).reshape(sample.posterior_width, -1)
        return find_disagreement(program, draws.T, count, self._generator())

    def _generator(self) -> np.random.Generator:
        phase = self.phase
        return generator_for(self.target.seed or 0, phase.chains, phase.index, self.table.draws)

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

    def conclude(self, has_converged: bool) -> None:
        """Set what is only worked out once the run has stopped."""
        self.count()
        status = self.status
        status.bfmi = bfmi(self.sample, self.circumstances)
        evidence = self._evidence() if has_converged else _withheld("the run has not converged.")
        status.log_evidence, status.log_evidence_error, status.why_no_evidence = evidence

    def _evidence(self) -> Evidence:
        sample, phase, program = self.sample, self.phase, self.trace.program
        if program.missing_constants:
            return _withheld(program.missing_constants)
        if phase.tempering:
            hit_rate = 1 - sample.statistic("misses")[0] / phase.thin
            tilts = np.moveaxis(sample.statistic("tilt"), 0, 2)
            return from_ladder(phase.tempering.powers, tilts, hit_rate)
        counts = sample.statistic("n_proposals")
        if not (phase.is_independent and counts.size):
            advice = self.circumstances.suggest("tempering")
            return _withheld(f"this sampler gives no importance weights.{advice}")
        integral = from_weights(sample.statistic("log_weight_sum"), counts)
        if not program.is_split:
            return integral
        return over_the_prior(integral, program, phase.starts[0], self.target.seed or 0)

    def _untaken_values(self) -> tuple[list[Finding], int]:
        """Also the evaluations that it took."""
        program, sample, taken = self.trace.program, self.sample, dict[int, Vector]()
        for name, slot in program.layout.slots.items():
            is_watched = not self.target.monitor or name in self.target.monitor
            is_steady = not (slot.variable.count or name in program.layout.counts)
            if slot.variable.integer and is_steady and is_watched:
                columns = (c for block in sample.blocks(sample.columns(name)) for c in block)
                taken |= dict(
                    zip(slot.coordinates.tolist(), map(usual_values, columns), strict=True)
                )
        if not taken:
            return [], 0
        steps = sample.chains * sample.draws * self.phase.thin
        values = IntegerValues(Density(program, self._generator()), self.phase.starts[0], steps)
        with np.errstate(all="ignore"):
            doubt = values.first_doubt(taken, self.status.evaluations)
        if not doubt:
            return [], values.evaluations
        label = program.layout.coordinate_label(doubt.untaken.coordinate)
        need = RETURNS / max(doubt.returns, 1e-300)
        finding = Finding(
            f"{label} is seldom or never {doubt.untaken.value:g}, yet that value seems to hold "
            "real mass once the other parameters have moved to suit it. Sum it out of the density, "
            "or narrow the prior of what it switches on or off."
            + self.circumstances.suggest("tempering"),
            need=min(need, GROWTH),
            hopeless=need * sample.draws > self.target.draw_limit,
        )
        return [finding], values.evaluations


def _withheld(reason: str) -> Evidence:
    return Evidence(why_withheld=reason)


def _circumstances(program: Program, first: Phase, phase: Phase, target: Options) -> Circumstances:
    in_use = {target.sampler, *(tuning.name for tuning in phase.tunings)}
    density = Density(program, generator_for(0))
    moves = [planned.move for planned in program.schedule.moves]
    is_hamiltonian = len(moves) == 1 and any(tuning.uses_gradient for tuning in phase.tunings)
    return Circumstances(
        thin=phase.thin,
        warmup_steps=phase.progress.steps,
        has_funnel=phase.has_funnel,
        groups=target.groups,
        mode_weights=tuple(phase.modes.weights) if phase.modes else (),
        mode_top=max(map(density.at, phase.modes.means)) if phase.modes else 0.0,
        mode_places=tuple(mode_places(program, phase.modes)) if phase.modes else (),
        resting=resting_ranges(program, first.starts),
        unvisited=phase.progress.unvisited,
        momenta=program.layout.dimension if is_hamiltonian else 0,
        has_learnt=is_hamiltonian and any(tuning.learnt for tuning in phase.tunings),
        other_samplers=tuple(n for n in SAMPLERS if n not in in_use and not unfit(program, n)),
        stores_values=program.stores_values,
        has_own_moves=any(isinstance(move, OWN_MOVES) for move in moves),
    )
