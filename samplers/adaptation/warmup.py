"""The coordinator's decisions: each phase as a pure function of the one before and its rows."""

import math

import numpy as np
from msgspec.structs import replace

from samplers.adaptation import drift, inheritance, ladder, probing, restarts, selection, settling
from samplers.adaptation.batches import Job, Space
from samplers.adaptation.families import Fitted, Hamiltonian
from samplers.adaptation.initialisation import first_window
from samplers.adaptation.phase import Phase
from samplers.adaptation.search import Found, Search
from samplers.adaptation.settings import Settings, is_searchable
from samplers.adaptation.window import Window
from samplers.arrays import Matrix
from samplers.chain.advancing import log_density_of
from samplers.chain.compiling import leave_in_python
from samplers.chain.snapshot import Rows, Snapshot, generator_for
from samplers.chain.stages import step_label
from samplers.kernels.density import Density
from samplers.kernels.sweep import DIVERGENCES, EVALUATIONS, LP
from samplers.model.moves import Block, Gibbs
from samplers.model.program import Program
from samplers.model.schedule import Automatic

MOST_ROWS = 3000  # stored for a window; longer ones are thinned
MOST_VALUES = 4_000_000
MOST_THINNING = 1000
FUNNEL_DEPTH = 15.0  # in log-density
EASY = 0.05  # effective draws an evaluation, at which other coordinates would not repay their fit
MOST_RETURNS = 3  # from sampling to warm-up


class Planner:
    def __init__(self, program: Program, settings: Settings) -> None:
        self.program, self.settings = program, settings
        self.blocks = [p for p in program.schedule.moves if isinstance(p.move, Block)]

    @np.errstate(all="ignore")
    def first(
        self, starts: Matrix, chains: int, evaluations: int, earlier: Phase | None = None
    ) -> Phase:
        """The starts are repeated if there are fewer than chains."""
        self.program.layout.place_seams(np.zeros(0))
        density = Density(self.program, generator_for(self.settings.seed))
        densities = np.array([density.at(start) for start in starts])
        turns = np.arange(chains) % len(starts)
        phase = Phase(
            index=0,
            kind="search",
            starts=starts[turns],
            start_densities=densities[turns],
            evaluations=evaluations,
        )
        if earlier:
            phase = inheritance.inheriting(phase, earlier, density, self.settings)
        return phase if is_searchable(self.program) else self._first_window(phase, None)

    def searched(self, phase: Phase) -> Job[Phase]:
        """The phase that follows, but for the count of its evaluations."""
        layout, rng = (
            self.program.layout,
            generator_for(self.settings.seed, phase.chains, phase.index),
        )
        space = Space(self.program, layout.coordinates(layout.continuous), rng)
        start = phase.starts[0], phase.start_densities[0]
        search = Search(space, self.settings, *start, inheritance.for_the_search(phase))
        following = replace(phase, index=phase.index + 1, notes=[])
        if layout.periodic.size and not phase.seams.size:
            top = yield from search.first_top()
            return self._with_seams(following, top.position[None], top.position[None])
        return self._first_window(following, (yield from search.run(phase.chains)))

    def _with_seams(self, phase: Phase, mass: Matrix, starts: Matrix) -> Phase:
        """With each circle cut open away from the mass, and these starts where they were."""
        density, layout = Density(self.program, generator_for(0)), self.program.layout
        seams = layout.seams_away_from(np.array([density.values_of(each) for each in mass]))
        values = [density.values_of(start) for start in starts]
        layout.place_seams(seams)
        starts = np.array([density.position_of(each) for each in values])
        densities = np.array([density.at(start) for start in starts])
        turns, spent = np.arange(phase.chains) % len(starts), phase.evaluations + len(starts)
        return replace(
            phase,
            seams=seams,
            starts=starts[turns],
            start_densities=densities[turns],
            evaluations=spent,
        )

    def _first_window(self, phase: Phase, found: Found | None) -> Phase:
        return self._sized(first_window(self.program, self.settings, phase, found))

    def afresh(self, first: Phase, phase: Phase, evaluations: int, roles: list[str]) -> Phase:
        """From the first starts, with these functions in Python. `evaluations` are all so far."""
        leave_in_python(self.program, roles)
        note = (
            f"Compiled, `{roles[0]}` differs from Python where the chains went. The run begins "
            "again with it in Python, and the draws so far are discarded."
        )
        following = self.first(
            np.unique(first.starts, axis=0) if first.kind == "search" else first.starts,
            first.chains,
            evaluations,
        )
        return replace(
            following,
            index=phase.index + 1,
            uncompiled=phase.uncompiled + roles,
            notes=[note, *following.notes],
        )

    @np.errstate(all="ignore")
    def after(self, phase: Phase, rows: Rows, ends: list[Snapshot]) -> Phase:
        if phase.kind == "probe":
            groups = self.settings.groups or phase.chains
            following = probing.after_stage(self.program, phase, rows, groups)
            return self._sized(following) if following.kind == "warmup" else following
        window = self._window(phase, rows, ends)
        following = self._moved_on(phase, rows, ends)
        if self.program.layout.periodic.size and not phase.seams.size:  # there was no search
            mass = window.positions[:, :: 1 + window.positions.shape[1] // 20]
            following = self._with_seams(following, np.concatenate(mass), following.starts)
            return self._first_window(following, None)
        fixed = [t.coordinates for t in phase.tunings if t.coordinates.size]
        if fixed and not self.program.layout.counts:
            density = Density(self.program, generator_for(self.settings.seed))
            if reason := drift.reason_to_stop(density, rows["positions"], np.concatenate(fixed)):
                return replace(following, kind="stopped", notes=[reason])
        highest = window.log_densities.max()
        if phase.modes and not phase.tempering and self._is_below(phase, highest):
            return self._without_modes(following)
        if (
            phase.progress.learnt
            and self.settings.warmup is None
            and self._has_arrived(phase, window)
        ):
            return self._sampling(following, window)
        following = replace(following, progress=replace(following.progress, learnt=0.0))
        lost, best = restarts.stranded(window)
        if lost and not self.program.layout.counts and not phase.tempering and not phase.modes:
            kept = [chain for chain in range(phase.chains) if chain not in lost]
            rest = {name: array[kept] for name, array in rows.items()}
            window = self._window(phase, rest, [ends[chain] for chain in kept])
            following = restarts.restarted(following, rows, lost, best)
        return self._retuned(following, window, may_end=not following.notes)

    def _has_arrived(self, phase: Phase, window: Window) -> bool:
        """Whether every chain has left its start for the proposal's bulk, and no doubt is open."""
        (fit,), ends, log_densities = phase.tunings, window.positions[:, -1], window.log_densities
        assert isinstance(fit, Fitted)
        is_stuck = log_densities[:, -1] - fit.log_density(ends) > fit.heavy + 2
        return not (
            is_stuck.any() or phase.progress.has_gaps or self._is_below(phase, log_densities.max())
        )

    def _without_modes(self, phase: Phase) -> Phase:
        """Warm-up afresh from where the chains are, as if the search had found nothing."""
        fresh, spent = first_window(self.program, self.settings, phase, None), phase.progress
        note = "The chains have left the search's modes, which lie in a funnel."
        progress = replace(fresh.progress, steps=spent.steps, evaluations=spent.evaluations)
        return self._sized(replace(fresh, progress=progress, notes=[note]))

    def again(self, sampling: Phase, evaluations: int, cause: str) -> Phase:
        """Back to warm-up from a sampling phase whose draws are given up."""
        progress, tunings = sampling.progress, sampling.tunings
        progress = replace(progress, returns=progress.returns + 1, stalls=0, calm=0, learnt=0.0)
        progress = replace(progress, has_probed=False)  # tuning may draw the chains together
        if cause == "divergences":
            tunings = [selection.more_careful(tuning) for tuning in tunings]
            progress = replace(progress, budget=progress.budget / settling.GROWTH**2)
        else:  # the tail that slowed it must be met again, to be learnt
            budget = max(progress.budget, evaluations / sampling.chains / 2)
            progress = replace(progress, budget=budget, least=progress.evaluations + evaluations)
        note = f"Back to warm-up because of {cause}; the draws so far are discarded."
        return self._sized(
            replace(
                sampling,
                index=sampling.index + 1,
                kind="warmup",
                tunings=tunings,
                progress=progress,
                floor=np.inf,
                evaluations=sampling.evaluations + evaluations,
                notes=[note],
            )
        )

    def is_slow(self, sampling: Phase, ess: float, evaluations: int) -> bool:
        """Whether sampling falls so far short of warm-up's promise that tuning again should pay."""
        if not any(isinstance(tuning, Fitted) for tuning in sampling.tunings):
            return False
        promised = max(sampling.progress.best, sampling.progress.learnt / 2) * evaluations
        remaining = (self.settings.ess / ess - 1) * evaluations
        return promised > max(4 * ess, 200) and remaining > 4 * (sampling.evaluations + evaluations)

    def can_cure(self, sampling: Phase, cause: str) -> bool:
        if self.settings.warmup is not None or sampling.progress.returns >= MOST_RETURNS:
            return False
        if cause == "divergences":
            wanted = [t.wanted_acceptance for t in sampling.tunings if isinstance(t, Hamiltonian)]
            return any(acceptance < selection.ACCEPTANCES[-1] for acceptance in wanted)
        return bool(sampling.tunings)

    def _window(self, phase: Phase, rows: Rows, ends: list[Snapshot]) -> Window:
        is_arriving = phase.progress.steps == 0 and not phase.progress.inherited
        skip = phase.rows // (2 if is_arriving else 8)
        statistics, positions = rows["statistics"][:, skip:], rows["positions"][:, skip:]
        tried = np.isfinite(rows["acceptances"]).sum(axis=(0, 1))
        rates = np.nansum(rows["acceptances"], axis=(0, 1)) / np.maximum(tried, 1)
        adapted = {label: [end.adaptation[label] for end in ends] for label in ends[0].adaptation}
        window = Window(
            positions=positions,
            gradients=rows["gradients"][:, skip:] if rows["gradients"].size else None,
            log_densities=statistics[..., LP],
            acceptances=dict(zip(adapted, rates.tolist(), strict=True)),
            step_sizes={
                label: math.exp(np.median([mean for _, count, mean in states if count]))
                for label, states in adapted.items()
                if any(count for _, count, _ in states)
            },
            steps=statistics[..., 0].size * phase.thin,
            evaluations=int(statistics[..., EVALUATIONS].sum()),
            divergences=int(statistics[..., DIVERGENCES].sum()),
        )
        steady = self.program.layout.steady_coordinates
        window.measure(np.concatenate([positions[..., steady], statistics[..., LP, None]], axis=2))
        is_parted = phase.modes and not any(tuning.learnt for tuning in phase.tunings)
        is_free = not (is_parted or phase.tempering or self.program.layout.counts)
        window.may_change = is_free and (window.divergences > 0 or window.efficiency < EASY)
        return window

    def _moved_on(self, phase: Phase, rows: Rows, ends: list[Snapshot]) -> Phase:
        spent, tempering = int(rows["statistics"][..., EVALUATIONS].sum()), phase.tempering
        if tempering:
            rungs = np.array([end.positions[1:] for end in ends])
            tempering = ladder.retuned(tempering, rows["tilts"][:, phase.rows // 4 :, 2:], rungs)
        progress = replace(
            phase.progress,
            steps=phase.progress.steps + phase.rows * phase.thin,
            evaluations=phase.progress.evaluations + spent,
            # One chain in a bad place may overspend a hundredfold, which is no measure of need.
            budget=min(spent / phase.chains, 2 * phase.progress.budget or math.inf),
        )
        return replace(
            phase,
            index=phase.index + 1,
            starts=np.array([end.positions[0] for end in ends]),
            start_densities=np.array([log_density_of(end) for end in ends]),
            tempering=tempering,
            evaluations=phase.evaluations + spent,
            progress=progress,
            notes=[],
        )

    def _is_below(self, phase: Phase, log_density: float) -> bool:
        """A top far above the draws is a funnel's tip, whose neck no fitted proposal enters."""
        return (
            phase.progress.highest_density - log_density
            > 1.5 * self.program.layout.dimension + FUNNEL_DEPTH
        )

    def _retuned(self, phase: Phase, window: Window, may_end: bool) -> Phase:
        progress, rounds = phase.progress, []
        typical = np.median(window.log_densities, axis=1).max()
        is_below = self._is_below(phase, typical) and not phase.modes
        has_funnel = progress.has_funnel or bool(
            is_below and (window.worst_ess > 10 or progress.steps > 1000)
        )
        for planned, tuning in zip(self.blocks, phase.tunings, strict=True):
            own = window.of_steps(step_label(self.program, planned, ""))
            alternatives = progress.alternatives if isinstance(planned.move, Automatic) else []
            rounds.append(
                selection.play(tuning, alternatives, own, progress.evaluations, has_funnel)
            )
        is_open = any(each.is_open for each in rounds)
        efficiency = max([window.efficiency, *(each.final.efficiency for each in rounds)])
        progress = settling.updated(phase, window, efficiency, is_open)
        alternatives = [alternative for each in rounds for alternative in each.alternatives]
        progress = replace(progress, alternatives=alternatives, has_funnel=has_funnel)
        phase = replace(phase, tunings=[each.following for each in rounds], progress=progress)
        if settling.has_settled(phase, self.settings, window, efficiency, may_end and not is_open):
            sampling = self._sampling(replace(phase, tunings=[e.final for e in rounds]), window)
            if self.settings.explore != "off" and probing.are_needed(sampling):
                return probing.sent_out(self.program, sampling, window)
            return probing.with_finds_judged(self.program, sampling, window)
        return self._sized(phase, window)

    def _sized(self, phase: Phase, window: Window | None = None) -> Phase:
        """Give a window of warm-up its length."""
        steps = settling.window_steps(phase, window, len(self.program.schedule.moves) == 1)
        if self.settings.warmup is not None:
            left = self.settings.warmup - phase.progress.steps
            if left <= 0:
                return self._sampling(phase, None)
            steps = left if left < 2.5 * steps else steps
        most = int(np.clip(MOST_VALUES / (phase.starts.size + 1), 50, MOST_ROWS))
        thin = -(-steps // most)
        return replace(phase, rows=steps // thin, thin=thin)

    def _thinning(self, phase: Phase, window: Window) -> int:
        moves, per_draw = self.program.schedule.moves, window.steps / window.typical_ess
        if phase.progress.learnt:
            per_draw = 2 / phase.progress.learnt - 1
        elif len(phase.tunings) == len(moves) == 1:
            per_draw = phase.tunings[0].steps_per_draw
        # Keeping four draws an autocorrelation time loses about 2% of the information.
        thin = per_draw / 4
        if all(isinstance(planned.move, Gibbs) for planned in moves):
            thin = max(thin, settling.thinning_of_gibbs(window.steps / window.worst_ess))
        return int(np.clip(thin, 1, MOST_THINNING))

    def _sampling(self, phase: Phase, window: Window | None) -> Phase:
        thin, floor = 1, phase.start_densities.min()
        if window:
            thin, floor = self._thinning(phase, window), window.log_densities.min()
        thin = self.settings.thin or thin
        names = [tuning.name for tuning in phase.tunings]
        names += [p.label for p in self.program.schedule.moves if not isinstance(p.move, Block)]
        note = (
            f"Warm-up ended after {phase.progress.steps:,} steps. Sampling with {', '.join(names)}"
        )
        note += f", tempered on {phase.tempering.powers.size} rungs" if phase.tempering else ""
        note += f", keeping one step in {thin}." if thin > 1 else "."
        notes, floor = [*phase.notes, note], float(floor - 2)
        fewest = (
            settling.fewest_steps(phase, window) // thin
            if window and self.settings.warmup is None
            else 0
        )
        phase = replace(phase, tunings=[tuning.for_sampling() for tuning in phase.tunings])
        return replace(phase, kind="sampling", rows=fewest, thin=thin, floor=floor, notes=notes)
