"""The search: one approximation of the posterior, learnt from batches of evaluations.

Ascend from the first starts, fit a normal to each top that matters, and refine their mixture by
importance weights. Then look elsewhere, and take in whatever the approximation does not explain.
"""

import contextlib
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from samplers.adaptation import importance, looks
from samplers.adaptation.ascent import Ascent, Path, Place, bracket, difference_step, laplace_mass
from samplers.adaptation.batches import Job, Space, together
from samplers.adaptation.dispersal import around, dispersed, on_modes
from samplers.adaptation.families import Fitted, Guess
from samplers.adaptation.importance import Learnt
from samplers.adaptation.mixture import Mixture, squares
from samplers.adaptation.modes import Mode, as_mixture, measured, parted
from samplers.adaptation.settings import Settings
from samplers.adaptation.starts import RADIUS, given_starts, guessed_factor
from samplers.arrays import Matrix, Vector
from samplers.chain.coordinates import Coordinates

NEGLIGIBLE = 20.0  # in log mass, by an ascent's rough covariance: such a top is not even measured
REAL_MODE = 9.0  # in log mass below the heaviest: a share of one in 8,000
MOST_MODES = 24
FIRST_ASCENTS = 3  # besides the first, where no start was on the mass
MOST_UNFINISHED = 2  # ascents; more may all have been on their way to one mode
COLLAPSED = 1e-5  # of the width at the first start; BFGS stalls near 1e-8, the root of rounding
RESOLVED = 1e11  # a log-density beyond this has too few digits left to tell weights apart
CRAWL = 30  # an ascent is dropped if it needs this many times its latest gain to matter


class Effort(NamedTuple):
    looks: int
    ascents: int
    rounds: int  # another follows only if the last found a mode


# 1,200 looks land three times in a basin of 1/400 of the volume. With equal basins, 16 ascents
# miss one of three modes once in 200 runs.
FULL, THOROUGH = Effort(1200, 16, 6), Effort(20_000, 100, 10)
# By dimension: enough for a peak with an sd of 1/40 of the box. In more, no affordable number is.
FINE_LOOKS = {1: 150, 2: 300, 3: 600, 4: 2600}


class Found(NamedTuple):
    modes: list[Mode]  # the heaviest first, with valleys between them
    mixture: Mixture | None  # of those, by their masses
    learnt: Learnt | None
    highest_density: float
    has_gaps: bool  # there may be mass that it could not account for
    starts: Matrix
    start_densities: Vector
    looks: int
    ascents: int
    is_informed: bool  # the start was on the mass


class Earlier(NamedTuple):
    """What another run found. The search then starts from one of its draws."""

    fit: Fitted | None  # of the whole position
    modes: Mixture | None


class Search:
    def __init__(
        self,
        space: Space,
        settings: Settings,
        start: Vector,
        log_density: float,
        earlier: Earlier | None = None,
    ) -> None:
        self.space, self.settings, self.earlier = space, settings, earlier
        self.first = Place(start, log_density, np.eye(space.size))
        self.ascent = Ascent(space, 0.0, is_futile=self._is_futile)
        self.tops: list[Mode] = []  # several may lie on one ridge or wall
        self.modes: list[Mode] = []  # the heaviest top of each
        self.paths: list[Path] = []  # of the first ascents
        self.learnt: Learnt | None = None
        self.highest_density, self.has_doubts, self.looks, self.ascents = log_density, False, 0, 0

    def run(self, chains: int) -> Job[Found]:
        space, explore = self.space, self.settings.explore
        is_informed = (yield from self._still_fits()) or (yield from self._begin())
        is_futile = explore == "auto" and self._is_all_tips  # probes will stand in
        if self.tops and explore != "off" and not is_futile:
            yield from self._explore(is_informed)
        modes, unfinished = self.modes, self.ascent.unfinished
        is_explained = self._sample or (modes and (space.has_gradient or modes[0].misfit < 1))
        has_gaps = not is_explained or self.has_doubts or unfinished > MOST_UNFINISHED
        has_gaps |= len(modes) == MOST_MODES
        if len(modes) == 1 and space.has_gradient and self._is_hopeless and has_gaps:
            modes = []  # it may be a funnel's tip, which trajectories are slow to leave
        if space.has_gradient and not self._sample and any(map(self._is_a_tip, modes)):
            modes, has_gaps = [mode for mode in modes if not self._is_a_tip(mode)], True
        if modes:
            starts = yield from on_modes(space, modes, self._sample, chains)
        elif self.paths:
            starts = yield from around(space, [path.heaviest for path in self.paths], chains)
        else:
            starts = yield from dispersed(space, self.first, chains)
        return Found(
            modes,
            self._weighed(modes) if modes else None,
            self.learnt,
            self.highest_density,
            has_gaps,
            np.array([start.position for start in starts]),
            np.array([start.log_density for start in starts]),
            self.looks,
            self.ascents,
            is_informed,
        )

    def _begin(self) -> Job[bool]:
        """Learn around the first tops. Returns whether the start was on the mass."""
        space, earlier, top = self.space, self.earlier, (yield from self.first_top())
        gain = top.log_density - self.first.log_density
        is_informed = bool(space.program.initial or earlier) and gain < 2 * space.size + 10
        starts: list[Place] = []
        if not is_informed and self.settings.explore != "off":  # the first top may be a poor guide
            starts = yield from dispersed(space, self.first, FIRST_ASCENTS)
        if earlier and (modes := earlier.modes):
            each = zip(modes.means, (yield from space.log_densities(modes.means)), strict=True)
            starts += [
                Place(mean, log_density, top.factor)
                for mean, log_density in each
                if log_density > -np.inf
            ]
        if not (self.paths and self.ascent.unfinished):  # on a neck's scales they would not move
            starts = [start._replace(factor=top.factor) for start in starts]
        others = yield from self._ascended(starts)
        yield from self._take_in([top, *others])
        if earlier and not earlier.fit and is_informed and len(self.tops) == 1:
            self.modes = self.tops  # a fitted proposal has already lost to that run's sampler
        else:
            yield from self._learn()
        return is_informed

    def _still_fits(self) -> Job[bool]:
        """Whether an earlier run's proposal needs only refining, and then no ascent is made."""
        space, earlier = self.space, self.earlier
        if not (earlier and earlier.fit and not earlier.modes):
            return False
        learnt = yield from importance.learnt(space, earlier.fit, self.settings.ess, on_trial=True)
        if learnt.is_good:
            sample, best = learnt.sample, learnt.sample.log_densities.argmax()
            place = Place(sample.positions[best], sample.log_densities[best], self.first.factor)
            top = Mode(*place, sample.log_mass, 1.0)._replace(factor=sample.spread_about(place[0]))
            self.learnt, self.tops, self.modes, self.highest_density = (
                learnt,
                [top],
                [top],
                top.log_density,
            )
            if not space.has_gradient:
                self.ascent.difference = yield from difference_step(space, Place(*top[:3]))
        return learnt.is_good

    @property
    def _sample(self) -> importance.Weighted | None:
        """If its weights are good."""
        sample = self.learnt.sample if self.learnt and self.learnt.is_good else None
        return sample if sample and abs(sample.log_mass) < RESOLVED else None

    def _is_a_tip(self, mode: Mode) -> bool:
        """An ascent goes down a funnel until rounding stops it, and there looks like a mode."""
        return bool(
            np.any(np.diag(mode.factor) < COLLAPSED * np.linalg.norm(self.first.factor, axis=1))
        )

    @property
    def _is_all_tips(self) -> bool:
        return self.space.has_gradient and not self._sample and all(map(self._is_a_tip, self.tops))

    @property
    def _is_hopeless(self) -> bool:
        return bool(self.learnt and self.learnt.fit.acceptance < importance.HOPELESS)

    def first_top(self) -> Job[Place]:
        space, (position, log_density, _) = self.space, self.first
        for given in given_starts(space.program, space.rng, position, int(not self.earlier)):
            if (there := (yield from space.log_densities(given[None]))[0]) > -np.inf:
                position, log_density = given, there
        factor = guessed_factor(space.program, position)
        if factor is None:
            factor = np.diag((yield from bracket(space, position, log_density)).widths)
        self.first = place = Place(position, log_density, factor)
        if not space.has_gradient:
            self.ascent.difference = yield from difference_step(space, place)
        # Off any saddle that symmetry has put it on, but not off a needle.
        nudge = space.rng.standard_normal((1, space.size)) @ factor.T / (2 * space.size**0.5)
        nudged = space.moved(position, nudge)
        if (there := (yield from space.log_densities(nudged))[0]) > -np.inf:
            place = Place(nudged[0], there, place.factor)
        self.ascents += 1
        return (yield from self.ascent.run(place, self._path_from(place))) or place

    def _ascended(self, starts: list[Place]) -> Job[list[Place]]:
        self.ascents += len(starts)
        tops = yield from together([self.ascent.run(s, self._path_from(s)) for s in starts])
        return [top for top in tops if top]

    def _path_from(self, start: Place) -> Path | None:
        if self.tops or not self.space.has_gradient:
            return None
        self.paths.append(Path(start))
        return self.paths[-1]

    def _is_futile(self, place: Place, gain: float) -> bool:
        if not self.tops:
            return False
        needed = max(mode.log_density for mode in self.tops) - NEGLIGIBLE - place.log_density
        is_light = needed > CRAWL * gain and not self._may_matter(place)
        return is_light or self._is_explained(place)

    def _is_held(self, place: Place) -> bool:
        return any(mode.holds(self.space, place) for mode in self.tops)

    def _is_explained(self, place: Place) -> bool:
        if self._is_held(place):
            return True
        if not (self.learnt and self.learnt.is_good):
            return False
        (fit, sample, *_), position = self.learnt, place.position[None]
        if squares(fit.mixture.whitened(fit.transformed(position))).min() > 4 * self.space.size + 8:
            return False
        return bool(place.log_density - fit.log_density(position)[0] < sample.log_mass + 2)

    def _may_matter(self, place: Place) -> bool:
        heaviest = self.tops[0]
        is_heavy = not laplace_mass(place) < heaviest.log_mass - NEGLIGIBLE
        return is_heavy or place.log_density > heaviest.log_density - NEGLIGIBLE

    def _take_in(self, places: list[Place]) -> Job[bool]:
        """Measure the tops that are new and may matter. Returns whether any of them does."""
        known, ascent = list(self.tops), Ascent(self.space, self.ascent.difference)
        self.highest_density = max([self.highest_density, *(place.log_density for place in places)])
        failures = 0
        for place in sorted(places, key=lambda place: -place.log_density):
            if self.tops and (self._is_explained(place) or not self._may_matter(place)):
                continue
            mode = yield from measured(ascent, place)
            if not (mode and mode.is_sound):
                self.has_doubts, failures = True, failures + 1
            elif not any(top.holds(self.space, Place(*mode[:3])) for top in self.tops):
                tops = sorted([*self.tops, mode], key=lambda top: -top.log_mass)[:MOST_MODES]
                self.tops = [top for top in tops if top.log_mass >= tops[0].log_mass - REAL_MODE]
                self.highest_density = max(self.highest_density, mode.log_density)
            if failures > MOST_UNFINISHED:
                break
        return any(all(top is not old for old in known) for top in self.tops)

    def _learn(self) -> Job[None]:
        space, last = self.space, self.learnt
        if last and (self._is_hopeless or last.sample.log_mass < self.tops[0].log_mass - 2):
            last = None  # it is of a place that hardly matters
        self.modes = yield from parted(space, self.tops, last.fit.learnt if last else Coordinates())
        if not (self.tops and space.program.layout.is_continuous):
            return
        modes, mixture = as_mixture(space, self.modes), as_mixture(space, self.tops)
        fit = Fitted.first(Guess(space.moving, modes.means[0], modes.factors[0], modes))
        fit = replace(fit, mixture=mixture)
        if last and last.fit.learnt.reach(mixture.means):
            with contextlib.suppress(np.linalg.LinAlgError):  # its coordinates overflow at a top
                fit = last.fit.extended(mixture, fit.modes)
        self.learnt = yield from importance.learnt(space, fit, self.settings.ess)
        # On a bent ridge, a straight line between two tops leaves it.
        if len(self.modes) > 1 and (fit := self.learnt.fit).learnt:
            self.modes = yield from parted(space, self.modes, fit.learnt)
        elif self.learnt.is_good:
            groups = fit.mixture.groups(modes.means)
            self.modes = [self.modes[at] for at in np.sort(np.unique(groups, return_index=True)[1])]

    def _guides(self) -> list[Mode]:
        """The tops, with the spread of the mass around them where that is known."""
        if not (sample := self._sample) or len(self.modes) > 1:
            return self.tops
        top, *others = self.tops
        spread = sample.spread_about(top.position)
        return [top._replace(factor=spread) if np.diag(spread).all() else top, *others]

    def _effort(self, is_informed: bool) -> Effort:
        size = self.space.size
        if self.settings.explore == "thorough":
            return THOROUGH
        if not (is_informed and self.learnt):
            return FULL._replace(looks=FINE_LOOKS.get(size, FULL.looks))
        allowed = (self.space.spent + self.learnt.cost) / 2  # a third of the run
        ascent = 15 * (3 if self.space.has_gradient else size + 2)
        ascents = int(np.clip(0.6 * allowed / ascent, 4, FULL.ascents))
        return FULL._replace(looks=int(min(0.3 * allowed, FULL.looks)), ascents=ascents)

    def _explore(self, is_informed: bool) -> Job[None]:
        space, effort = self.space, self._effort(is_informed)
        # A poor `initial` near 0, such as PyMC's, says no more of the scales than none does.
        is_near = np.all(np.abs(self.first.position[space.moving]) <= RADIUS)
        has_own_scale = is_informed or bool(space.program.initial and not is_near)
        corners = yield from looks.boxes(space, self._guides()[0], has_own_scale)
        given = given_starts(space.program, space.rng, self.first.position, effort.looks // 10)
        given = given[self.tops[0].predicted_drops(space, given) > 4 + 2 * space.size]
        for turn in range(effort.rounds):
            mode = self.tops[space.rng.integers(len(self.tops))]
            special = np.vstack(
                [given[: len(given) * (turn == 0)], looks.images(space, mode, effort.looks)]
            )
            usual = looks.scattered(space, corners, mode, effort.looks, is_informed)
            positions = np.vstack([special, usual])
            log_densities = yield from space.log_densities(positions)
            self.looks += len(positions)
            starts = looks.promising(
                space, positions, log_densities, self._guides(), np.ptp(corners[0], axis=0)
            )
            # The proposal's wide tails would explain the foot of a peak, but not a step up it.
            starts = [start for start in starts if not self._is_held(start)][: effort.ascents]
            known = self.modes
            if (yield from self._take_in((yield from self._ascended(starts)))):
                yield from self._learn()
            is_settled = len(self.modes) <= len(known) and any(top is known[0] for top in self.tops)
            if is_settled or self._is_hopeless:
                return
            effort = effort if effort is THOROUGH else self._effort(False)
        self.has_doubts = True  # every round found more

    def _weighed(self, modes: list[Mode]) -> Mixture:
        mixture = as_mixture(self.space, modes)
        if not (sample := self._sample):
            return mixture
        weights = np.exp(sample.log_weights - sample.log_mass)
        masses = np.bincount(mixture.nearest(sample.positions), weights, len(modes)) + 1e-9
        return replace(mixture, weights=masses / masses.sum())
