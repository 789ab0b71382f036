"""The coordinator's loop: run a phase, decide on the next, until the verdict."""

import time
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from runner.convergence.pacing import LEAST_GROWTH
from runner.convergence.rule import Verdict
from runner.coordinator.evaluator import Evaluator
from runner.coordinator.feed import Dispatcher, Feed
from runner.coordinator.ledger import Ledger, decision
from runner.coordinator.monitor import FEWEST_COMPARED, Monitor
from runner.coordinator.prefetch import is_worth_prefetching, prefetched
from runner.coordinator.watch import OutOfTime, Watch
from runner.options import Options
from runner.store.bucket import StoreError, Superseded
from runner.store.segments import read_resume_points
from runner.store.status import State, Status
from runner.workers.chains import row_maker
from samplers.adaptation.batches import CALLS, Batch, completed
from samplers.adaptation.phase import Phase
from samplers.adaptation.warmup import Planner
from samplers.arrays import Matrix
from samplers.chain.compiling import find_disagreement, leave_in_python
from samplers.chain.snapshot import Rows, generator_for, joined
from samplers.errors import RunError
from samplers.kernels.sweep import EVALUATIONS

Observer = Callable[[Status], None]
GRACE = 3.0  # seconds for halted chains to commit what they have
STAGES = {"warmup": "warm-up", "probe": "probes", "sampling": "sampling"}


class Coordinator:
    def __init__(
        self,
        planner: Planner,
        dispatcher: Dispatcher,
        ledger: Ledger,
        target: Options,
        watch: Watch,
        status: Status,
        observer: Observer,
    ) -> None:
        self.planner, self.dispatcher, self.ledger = planner, dispatcher, ledger
        self.target, self.watch, self.status, self.observer = target, watch, status, observer
        self.feed: Feed | None = None
        self.monitor: Monitor | None = None
        self.evaluator = Evaluator(planner.program, dispatcher, status.chains, self._attend)
        status.notes = ledger.mark.notes

    def run(self, first: Phase, *, insist: bool = False) -> None:
        """With `insist`, a run that was given up goes on for one more check."""
        first = decision(self.ledger.run, 0) or first
        try:
            phase = self.ledger.present_phase(first)
            while phase.kind != "stopped":
                self._announce(phase)
                is_sampling = phase.kind == "sampling"
                outcome = (
                    self._sample(first, phase, insist) if is_sampling else self._tune(first, phase)
                )
                if isinstance(outcome, Verdict):
                    state: State = "converged" if outcome.converged else "not_converged"
                    return self._conclude(state, outcome.reasons)
                previous, phase = phase, self.ledger.enter(outcome)
                if has_new_density := phase.uncompiled != previous.uncompiled:
                    self.ledger.trace.discard_warmup()
                if is_sampling or has_new_density:
                    self._discard_kept()
            self.status.evaluations = phase.evaluations
            self._conclude("not_converged", phase.notes)
        except (Superseded, StoreError):
            raise
        except OutOfTime:
            self._drain()
            reasons = self.monitor.check(in_full=True).reasons if self.monitor else []
            ran_out = f"The time limit passed during {self.status.stage}. Resume to go on."
            self._conclude("not_converged", [ran_out, *self.status.delays(), *reasons])
        except (RunError, KeyboardInterrupt) as error:
            if isinstance(error, RunError) or error is self.watch.cause:
                self._drain()
                self._conclude("failed" if isinstance(error, RunError) else "interrupted", [])
            raise

    def _announce(self, phase: Phase) -> None:
        status = self.status
        status.stage, status.evaluations = STAGES.get(phase.kind, "search"), phase.evaluations
        status.sampler = [tuning.name for tuning in phase.tunings]
        self.evaluator.begin(phase)
        leave_in_python(self.planner.program, phase.uncompiled)
        self.planner.program.layout.place_seams(phase.seams)
        if phase.kind != "search":  # compiles its kernels once, for all actors
            row_maker(self.planner.program, phase, 0, 0)
        if phase.gives_draws:
            self.ledger.trace.note_starts(phase)

    def _search(self, phase: Phase) -> Phase:
        def evaluate(batch: Batch) -> Matrix:
            values = self.evaluator.values(batch)
            self.status.evaluations += int(values[:, CALLS].sum())
            return values

        self.feed = None
        following = completed(self.planner.searched(phase), evaluate)
        own = following.evaluations - phase.evaluations  # the planner's
        return replace(following, evaluations=self.status.evaluations + own)

    def _tune(self, first: Phase, phase: Phase) -> Phase:
        if phase.kind == "search":
            return self._search(phase)
        self.feed = feed = Feed(self.dispatcher, phase, self.status.chains)
        parts = []
        while feed.taken < phase.rows:
            parts += self._advance(feed, phase.rows)
        rows = joined(parts, axis=1)
        del parts
        if phase.gives_draws:
            draws = rows["values"].reshape(-1, rows["values"].shape[2])
            rng = generator_for(self.planner.settings.seed, phase.chains, phase.index, 0)
            if roles := find_disagreement(self.planner.program, draws, FEWEST_COMPARED, rng):
                return self.planner.afresh(first, phase, self.status.evaluations, roles)
        following = self.planner.after(
            phase, rows, [buffer.end for buffer in feed.buffers if buffer.end]
        )
        if phase.gives_draws:
            self.ledger.trace.append(phase, rows)
        return following

    def _sample(self, first: Phase, phase: Phase, insist: bool) -> Phase | Verdict:
        run, mark = self.ledger.run, self.ledger.mark
        if decided := decision(run, phase.index + 1):
            return decided
        self.monitor = monitor = Monitor(self.ledger.trace, first, phase, self.target, self.status)
        resume_points = read_resume_points(run.bucket, phase.index, phase.chains, mark.draws)
        self.feed = feed = Feed(
            self.dispatcher, phase, self.status.chains, resume_points, mark.draws
        )
        while True:
            while feed.taken < mark.next_check:
                insist = False
                for rows in self._advance(feed, mark.next_check):
                    monitor.append(rows)
            is_last = feed.taken >= self.target.draw_limit
            if not (is_last or self.dispatcher.pool.is_inline or self._is_wide(phase)):
                feed.dispatch(int(feed.taken * LEAST_GROWTH))  # no check comes sooner
            verdict = monitor.check(in_full=is_last)
            is_final = verdict.converged or verdict.hopeless or is_last
            if roles := mark.differing or monitor.find_disagreement(is_final):
                if not mark.has_converged:
                    return self.planner.afresh(first, phase, self.status.evaluations, roles)
                mark.differing = roles
                return verdict.with_reason(  # draws that were once delivered are never discarded
                    f"Compiled, `{roles[0]}` differs from Python where the chains have now gone, "
                    "so the draws are of another density. Start a new run with these targets."
                )
            if verdict.converged:
                mark.has_converged = True
                return verdict
            if is_last:
                limit = (
                    f"The limit of {feed.taken:,} draws was reached. Resume with more --max-draws."
                )
                return verdict.with_reason(limit)
            if cause := self._curable(phase, monitor, verdict):
                return self.planner.again(phase, monitor.evaluations, cause)
            if verdict.hopeless and not insist:
                return verdict
            monitor.plan(verdict)

    def _curable(self, phase: Phase, monitor: Monitor, verdict: Verdict) -> str:
        if self.ledger.mark.has_converged:
            return ""  # draws that were once delivered are never discarded
        causes = [finding.cure for finding in verdict.findings if finding.cure]
        is_untuned = verdict.hopeless and phase.progress.learnt  # the chains skipped warm-up
        if is_untuned or self.planner.is_slow(phase, verdict.ess, monitor.evaluations):
            causes.append("slow mixing")
        return next((cause for cause in causes if self.planner.can_cure(phase, cause)), "")

    def _attend(self) -> None:
        self.watch.check()
        if self.ledger.is_due:
            self._publish("running", [])
        self.status.seconds = self.watch.seconds
        self.status.pending = self.dispatcher.pool.pending()
        self.observer(self.status)

    def _is_wide(self, phase: Phase) -> bool:
        return is_worth_prefetching(phase, self.evaluator)

    def _advance(self, feed: Feed, goal: int) -> list[Rows]:
        self._attend()
        feed.raise_failure(goal)
        if feed.prefetched <= feed.taken and not feed.is_busy and self._is_wide(feed.phase):
            feed.prefetched = prefetched(feed, goal, self.planner.settings.seed, self.evaluator)
        rows = feed.advance(min(goal, feed.prefetched) if feed.prefetched > feed.taken else goal)
        if rows and "statistics" in rows:
            self.status.evaluations += int(rows["statistics"][..., EVALUATIONS].sum())
            self.status.acceptance = np.nanmean(rows["acceptances"], axis=(1, 2)).tolist()
        return [rows] if rows else []

    def _drain(self) -> None:
        self.dispatcher.pool.halt()
        self.evaluator.save()
        deadline = time.monotonic() + GRACE
        while self.feed and self.feed.is_busy and time.monotonic() < deadline:
            self.feed.collect(0.1)
        if self.feed and self.monitor and (rows := self.feed.take(self.ledger.mark.next_check)):
            self.monitor.append(rows)
            self.monitor.count()

    def _discard_kept(self) -> None:
        """Published at once, since the next sampling phase writes to the same chunks."""
        self.monitor = None
        self.ledger.trace.discard_kept()
        status = self.status
        status.draws, status.checked, status.progress, status.seconds_left = 0, 0, 0.0, None
        status.rhat = status.ess_bulk = status.ess_tail = None
        self._publish("running", [])

    def _publish(self, state: State, reasons: list[str]) -> None:
        resume_points = self.feed.resume_points if self.feed and self.monitor else []
        self.ledger.publish(resume_points, status=state, reasons="\n".join(reasons))

    def _conclude(self, state: State, reasons: list[str]) -> None:
        if self.monitor:
            self.monitor.conclude(state == "converged")
        self._publish(state, reasons)
        status = self.status
        status.status, status.reasons, status.seconds_left = state, reasons, None
        status.pending = ""
        status.progress = 1.0 if state == "converged" else status.progress
