"""Whether one of the user's moves leaves the density as it is.

The move takes turns with moves of ours that are known to. If it does too, nothing changes on
average over its turns; if not, it keeps pushing the chain the way that ours then undo. Jumps
across dimensions are tried without the data, to be accepted often: they must keep the prior.
"""

import numpy as np

from samplers import diagnostics
from samplers.arrays import Indices, Matrix, Vector
from samplers.chain.stages import Walker
from samplers.checks.outcome import Outcome
from samplers.kernels.density import Density
from samplers.model.moves import Gibbs
from samplers.model.schedule import Planned, components_of, default_stages

TURNS = 6000
MOST_EVALUATIONS = 1_500_000
REPEATS = 9  # of the user's move in a turn; odd, or a swap would undo itself
CERTAIN = 5.5  # standard errors
MOST_WATCHED = 40
FREEDOM = 3


class PlainJumps:
    """Birth and death of the last component, from a Student-t on the unconstrained scale."""

    def __init__(self, density: Density, count: str) -> None:
        self.density, layout = density, density.program.layout
        self.at, self.names = layout.slots[count].position_start, components_of(layout, count)
        self.seen: dict[int, list[float]] = {i: [] for i in range(len(self.names))}
        self.centre, self.scale = np.zeros(len(self.names)), np.ones(len(self.names))

    def learn(self, position: Vector) -> None:
        for i, name in enumerate(self.names):
            self.seen[i] += position[
                self.density.program.layout.in_use(position, [name])[-1:]
            ].tolist()
            if len(self.seen[i]) % 50 == 49:
                low, self.centre[i], high = np.quantile(self.seen[i], [0.16, 0.5, 0.84])
                self.scale[i] = (high - low) / 2 or 1.0

    def step(self, position: Vector) -> Vector:
        density, layout, rng = self.density, self.density.program.layout, self.density.frame.rng
        before, sign, proposal = density.at(position), rng.choice([-1, 1]), position.copy()
        proposal[self.at] += sign
        longer, shorter = (proposal, position)[::sign]
        log_ratio = 0.0
        for i, name in enumerate(self.names):
            slot = layout.slots[name]
            for at in layout.in_use(longer, [name])[layout.in_use(shorter, [name]).size :]:
                if slot.variable.integer:
                    proposal[at] = rng.integers(slot.low[0], slot.high[0], endpoint=True)
                    log_ratio += sign * np.log(slot.high[0] - slot.low[0] + 1)
                    continue
                proposal[at] = self.centre[i] + self.scale[i] * rng.standard_t(FREEDOM)
                squared = ((longer[at] - self.centre[i]) / self.scale[i]) ** 2
                log_ratio += sign * np.log(
                    self.scale[i] * np.pi * FREEDOM**0.5 / 2 * (1 + squared / FREEDOM) ** 2
                )
        if np.log(rng.random()) < density.at(proposal) - before + log_ratio:
            return proposal
        density.at(position)
        return position


def check_balance(density: Density, planned: Planned, start: Vector) -> Outcome:
    layout, move = density.program.layout, planned.move
    counts = sorted(layout.counts & set(move.updates))
    names = list(
        dict.fromkeys([*move.updates, *(n for c in counts for n in components_of(layout, c))])
    )
    on_prior = bool(counts) and density.program.is_split and not isinstance(move, Gibbs)
    if on_prior:
        density.drop_likelihood()
    steady = layout.coordinates([name for name in names if not layout.slots[name].variable.count])
    steady = steady[:: 1 + steady.size // MOST_WATCHED]
    varying = [name for name in names if layout.slots[name].variable.count]
    before, after = _turns(density, planned, names, counts, start, steady, varying)

    labels = [*map(layout.coordinate_label, steady), *varying, "the log-density"]
    scores = _drift(before, after)
    worst, target = int(np.argmax(np.abs(scores))), "the prior" if on_prior else "the density"
    if abs(scores[worst]) > CERTAIN:
        what = ("" if worst < len(labels) else "the spread of ") + labels[worst % len(labels)]
        cause = "conditional" if isinstance(move, Gibbs) else "Hastings ratio or Jacobian"
        return Outcome(
            planned.label,
            False,
            f"It does not keep {target}: it pushes {what} {'up' if scores[worst] > 0 else 'down'}, "
            f"by {abs(scores[worst]):.0f} standard errors. Its {cause} is wrong.",
        )
    if (moved := np.any(before != after, axis=0).sum()) < 100:
        return Outcome(
            planned.label, None, f"It moved the chain only {moved} times, too few to judge."
        )
    return Outcome(planned.label, True, f"It keeps {target}, over {before.shape[1]:,} turns.")


def _turns(
    density: Density,
    planned: Planned,
    names: list[str],
    counts: list[str],
    start: Vector,
    steady: Indices,
    varying: list[str],
) -> tuple[Matrix, Matrix]:
    """What is watched, before and after each of the user's turns: quantity by turn."""
    layout, current = density.program.layout, density.target.current
    theirs, ours = Walker(density, [[planned]]), Walker(density, default_stages(layout, names))
    jumps = [PlainJumps(density, count) for count in counts]

    def watched(position: Vector) -> list[float]:
        sums = (np.arcsinh(position[layout.in_use(position, [name])]).sum() for name in varying)
        return [*position[steady], *sums, current.log_prior + current.log_likelihood]

    density.at(start)
    rows, turn = [], 0
    while turn < TURNS and (ours.evaluations < MOST_EVALUATIONS or turn < 400):
        position, turn = ours.walk(), turn + 1
        is_early = turn < TURNS / 10 and ours.evaluations < MOST_EVALUATIONS / 10
        for jump in jumps * 2:
            if is_early:
                jump.learn(position)
            position = jump.step(position)
        pair = watched(position), watched(theirs.walk(REPEATS))
        rows += [] if is_early else [pair]
    before, after = np.transpose(rows, (1, 2, 0))
    return before, after


def _drift(before: Matrix, after: Matrix) -> Vector:
    """In standard errors: of each quantity's rank, and then of its distance from the median."""
    level, spread = diagnostics.normal_scores(np.stack([before, after], axis=1))
    changes = np.diff(np.concatenate([level, spread]), axis=1)
    # Turns that undo each other are anticorrelated, and no credit is taken for that.
    plain = changes.std(axis=(1, 2)) / np.sqrt(changes.shape[2])
    return np.asarray(
        np.nan_to_num(
            changes.mean(axis=(1, 2)) / np.fmax(diagnostics.standard_error(changes), plain)
        )
    )
