"""A corner plot as a file."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from runner.files import check_free, written_aside
from runner.report.plots import style
from runner.store.location import Location
from runner.store.reader import open_sample
from runner.store.run import Run
from samplers.errors import InputError

MOST_SCALARS = 20
MOST_DRAWS = 100_000  # of all chains
MASSES = (0.68, 0.95)  # within the contours
PANEL = 2.0  # inches


def corner(
    path: Location,
    file: str | os.PathLike[str],
    variables: Sequence[str] = (),
    *,
    overwrite: bool = False,
) -> None:
    """Of these variables or scalars; by default, of the parameters."""
    target, sample = Path(file).expanduser(), open_sample(Run(path)).unwrapped()
    if target.suffix.lower() not in (".png", ".pdf"):
        raise InputError(f"{target} must end in .png or .pdf.")
    check_free(target, overwrite)
    own = [
        variable.name for variable in sample.posterior if not (variable.derived or variable.count)
    ]
    columns = sample.steady_columns(
        ([variables] if isinstance(variables, str) else variables) or own
    )
    if len(columns) > MOST_SCALARS:
        raise InputError(
            f"A corner plot shows up to {MOST_SCALARS} scalars, and these are {len(columns):,}. "
            f"Choose some with --variable, such as '{sample.label(columns[0])}'."
        )
    stride = -(-sample.chains * sample.draws // MOST_DRAWS)
    draws = {sample.label(c): sample.spaced(np.array([c]), stride).ravel() for c in columns}
    draws = {name: each for name, each in draws.items() if 0 < np.ptp(each) < np.inf}
    if len(draws) > sample.chains * sample.draws or not draws:
        raise InputError(
            "There is nothing to plot: too few draws, or none that are finite and vary."
        )
    from corner import corner as draw

    with style(), written_aside(target) as aside:
        figure = Figure((1 + PANEL * len(draws),) * 2)
        figure.set_layout_engine("none")
        figure.subplots(len(draws), len(draws))
        draw(
            np.column_stack(list(draws.values())),
            bins=[_bins(each) for each in draws.values()],
            range=[_range(each) for each in draws.values()],
            labels=list(draws),
            fig=figure,
            levels=MASSES,
            quantiles=(0.16, 0.5, 0.84),
            smooth=1.0,
            plot_datapoints=False,
            plot_density=False,
            fill_contours=True,
            color="C0",
            quiet=True,
        )
        figure.savefig(aside, format=target.suffix[1:].lower(), dpi=150, bbox_inches="tight")


def _is_countable(draws: np.ndarray) -> bool:
    return bool(np.all(draws % 1 == 0) and np.ptp(draws) < 60)


def _bins(draws: np.ndarray) -> int:
    return (
        int(np.ptp(draws)) + 1
        if _is_countable(draws)
        else int(np.clip(draws.size ** (1 / 3) * 2, 15, 50))
    )


def _range(draws: np.ndarray) -> tuple[float, float]:
    """Without the few far draws that would squeeze the rest."""
    if _is_countable(draws):
        return draws.min() - 0.5, draws.max() + 0.5
    low, high = np.quantile(draws, [0.001, 0.999])
    return (low, high) if low < high else (draws.min(), draws.max())
