"""Whether a jump's `log_q` is the density of its `draw`, constant and all."""

import numpy as np

from samplers.arrays import Vector
from samplers.checks.derivatives import components_at, supplying
from samplers.checks.outcome import Outcome
from samplers.kernels.density import Density
from samplers.model.moves import SplitMerge
from samplers.model.schedule import Planned

DRAWS = 2000
BOXES = ((0.15, 0.85), (0.1, 0.5), (0.5, 0.9))  # quantiles of each coordinate
CERTAIN = 6.5  # standard errors


def check_log_q(density: Density, planned: Planned, position: Vector) -> Outcome:
    """The share of draws in a box must be the integral of the density over it."""
    label, values, rng = planned.label, density.values_of(position), density.frame.rng
    given = []
    if isinstance(planned.move, SplitMerge):
        given = list(components_at(density, planned, values)[:1])
        if not given:
            return Outcome(
                label, None, "`log_q` was not compared with `draw`: no component to split."
            )
    drawn = [supplying(density, f"{label} draw", values, *given) for _ in range(DRAWS)]
    if len({draw.size for draw in drawn}) > 1 or len(np.unique(np.array(drawn))) < 0.99 * np.size(
        drawn
    ):
        return Outcome(
            label, None, "`log_q` was not compared with `draw`, which is not continuous."
        )
    draws = np.array(drawn)
    for levels in BOXES:
        low, high = np.quantile(draws, levels, axis=0)
        share = np.all((draws > low) & (draws < high), axis=1).mean()
        # Points spread like the draws' own margins, so that a skewed density is still met.
        edges = np.quantile(draws, np.linspace(*levels, 17), axis=0)
        cells, across = rng.integers(16, size=(DRAWS // 2, len(low))), np.arange(len(low))
        starts, widths = edges[cells, across], np.diff(edges, axis=0)[cells, across]
        points = starts + widths * rng.random(starts.shape)
        log_densities = [
            supplying(density, f"{label} log_q", values, *given, point)[0] for point in points
        ]
        terms = np.nan_to_num(np.exp(log_densities)) * np.prod(16 * widths, axis=1)
        error = np.sqrt(terms.var() / terms.size + (share + 5 / DRAWS) / DRAWS)
        if (
            abs(terms.mean() - share) > CERTAIN * error
            and (terms > 0.1 * terms.mean()).mean() > 0.05
        ):
            return Outcome(
                label,
                False,
                "`log_q` is not the normalised log-density of `draw`: a box that holds "
                f"{share:.1%} of the draws has {terms.mean():.1%} of its mass.",
            )
    return Outcome(label, True, "`log_q` is the density of `draw`.")
