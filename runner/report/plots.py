"""The page's pictures, each as a PNG in a data URL."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import xarray
from arviz_base.labels import MapLabeller
from matplotlib.figure import Figure

from runner.columns import Sample
from runner.study.table import SUMMARISED, Results
from samplers import diagnostics
from samplers.adaptation.ladder import rejection_rates
from samplers.arrays import Array

WIDTH = 10.0  # inches
MOST_CHAINS = 8
MOST_DRAWS = 2000  # of a chain
MOST_PAIRED = 4
STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a name is no formula
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "figure.constrained_layout.use": True,
}


@contextlib.contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        yield


class Excerpt(NamedTuple):
    """A few scalars of a few chains."""

    spaced: dict[str, Array]  # from the whole run
    latest: dict[str, Array]  # consecutive draws
    stride: int
    diverging: Array  # beside `spaced`
    has_gradient: bool

    @classmethod
    def of(cls, sample: Sample, columns: dict[str, int]) -> "Excerpt":
        stride, spaced, latest = -(-sample.draws // MOST_DRAWS), {}, {}
        for name, column in columns.items():
            draws = sample.read(np.array([column]))[0, :MOST_CHAINS]
            draws = draws.astype(int) if sample.place(column)[0].integer else draws
            spaced[name], latest[name] = draws[:, ::stride].copy(), draws[:, -MOST_DRAWS:].copy()
        flags = sample.statistic("diverging")
        shown = flags.sum(axis=0)[:MOST_CHAINS, ::stride] > 0
        return cls(spaced, latest, stride, shown, bool(flags.size))


def _image(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _axes(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height))
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def _plain_log(axis: Any) -> None:
    axis.set_major_formatter(matplotlib.ticker.StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(matplotlib.ticker.NullFormatter())


def history(
    sample: Sample, columns: dict[str, int], target: dict[str, Any], groups: int | None
) -> str:
    figure, (axes,) = _axes(1, 3, 2.8)
    counts = np.unique(
        np.linspace(0, sample.draws, 11).astype(int).clip(diagnostics.FEWEST_DRAWS)[1:]
    )
    for number, (name, column) in enumerate(columns.items()):
        draws = sample.read(np.array([column]))
        curves = np.hstack([diagnostics.measure(draws[..., :count], groups) for count in counts])
        for axis, curve in zip(axes, curves, strict=True):
            axis.plot(counts, curve, ".-", color=f"C{number + 4}", label=name)
    for axis, label, goal in zip(
        axes, ("R-hat", "bulk ESS", "tail ESS"), ("rhat", "ess", "ess"), strict=True
    ):
        axis.axhline(target[goal], color="k", linestyle="--", linewidth=1)
        axis.set(xlabel="draws a chain", ylabel=label, xlim=(0, None))
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return _image(figure)


def traces(kept: Excerpt, warmup: Excerpt | None, starts: dict[str, Array]) -> str:
    """ArviZ's trace plot shows neither warm-up nor the starts."""
    count = len(kept.spaced)
    figure, axes = _axes(count, 2, 0.5 + 1.15 * count, width_ratios=(1, 3), sharex="col")
    for (before, after), name in zip(axes, kept.spaced, strict=True):
        for axis, part in ((before, warmup), (after, kept)):
            for chain, draws in enumerate(part.spaced[name] if part else ()):
                steps = 1 + np.arange(draws.size) * (part.stride if part else 1)
                axis.plot(steps, draws, color=f"C{chain}", linewidth=0.5, alpha=0.75)
        for chain, start in enumerate(starts[name][:MOST_CHAINS]):
            before.plot(
                0, start, "o", color=f"C{chain}", markeredgecolor="k", label=f"chain {chain}"
            )
        before.set(facecolor="0.93", ylabel=name)
    axes[-1, 0].set_xlabel("warm-up draw")
    axes[-1, 1].set_xlabel("kept draw")
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=8, frameon=False
    )
    return _image(figure)


def _by_arviz(
    plot: str, draws: dict[str, Array], diverging: Array | None = None, **options: Any
) -> str:
    import arviz_plots
    from matplotlib import pyplot

    def group(arrays: dict[str, Array]) -> xarray.Dataset:
        chains, length = next(iter(arrays.values())).shape
        coords = {"chain": np.arange(chains), "draw": np.arange(length)}
        return xarray.Dataset({n: (("chain", "draw"), a) for n, a in arrays.items()}, coords)

    # A label may hold characters that a tree's names may not.
    labels: dict[Any, Any] = {f"scalar_{number}": name for number, name in enumerate(draws)}
    groups = {"posterior": group(dict(zip(labels, draws.values(), strict=True)))}
    if diverging is not None:
        groups["sample_stats"] = group({"diverging": diverging})
    size = (WIDTH, 2.2 * -(-len(draws) // 3)) if diverging is None else (2.0 * len(draws) + 1,) * 2
    wrapping = {"col_wrap": 3} if diverging is None else {}
    with pyplot.ioff():
        collection = getattr(arviz_plots, plot)(
            xarray.DataTree.from_dict(groups),
            backend="matplotlib",
            labeller=MapLabeller(var_name_map=labels),
            figure_kwargs={"figsize": size},
            **wrapping,
            **options,
        )
    figure = collection.viz["figure"].item()
    for text in figure.findobj(matplotlib.text.Text):
        text.set_fontsize(9)
    try:
        return _image(figure)
    finally:
        pyplot.close(figure)


def ranks(kept: Excerpt) -> str:
    """ArviZ's test is for independent draws. One chain is compared with itself, in quarters."""
    rng, parts = np.random.default_rng(0), {}
    for name, draws in kept.spaced.items():
        untied = draws + rng.random(draws.shape) * (draws.dtype.kind == "i")
        parts[name] = (
            diagnostics.halves(diagnostics.halves(untied[None]))[0] if len(draws) == 1 else untied
        )
    stack = np.array(list(parts.values()))
    time = stack[0].size / np.nanmin([*np.ravel(diagnostics.measure(stack)[1:]), stack[0].size])
    stride = max(min(int(2 * time), stack.shape[2] // 20), 1)
    return _by_arviz("plot_rank", {name: draws[:, ::stride] for name, draws in parts.items()})


def autocorrelation(kept: Excerpt) -> str:
    lags = min(40, kept.diverging.shape[1] // 2)
    return _by_arviz(
        "plot_autocorr", kept.latest, max_lag=lags, visuals={"credible_interval": False}
    )


def marginals(kept: Excerpt) -> str:
    hidden = dict.fromkeys(("credible_interval", "point_estimate", "point_estimate_text"), False)
    is_smooth = all(d.dtype.kind == "f" and np.ptp(d, axis=1).all() for d in kept.spaced.values())
    return _by_arviz(
        "plot_dist",
        kept.spaced,
        kind="kde" if is_smooth else "ecdf",
        sample_dims=["draw"],
        cols=["__variable__"],
        aes={"color": ["chain"]},
        visuals=hidden,
    )


def pairs(kept: Excerpt) -> str:
    few = {name: draws.astype(float) for name, draws in list(kept.spaced.items())[:MOST_PAIRED]}
    visuals = {"divergence": {"color": "red"}, "scatter": {"alpha": 0.25, "size": 6}}
    return _by_arviz("plot_pair", few, kept.diverging, marginal_kind="hist", visuals=visuals)


def ladder(powers: Array, tilts: Array) -> str:
    figure, ((left, right),) = _axes(1, 2, 2.4)
    left.plot(powers, "o-")
    left.set(xlabel="rung", ylabel="power of the likelihood")
    right.plot(
        np.arange(len(powers) - 1) + 0.5,
        1 - rejection_rates(powers, np.moveaxis(tilts, 0, 2)),
        "o-",
    )
    right.set(xlabel="between rungs", ylabel="swap rate", ylim=(0, 1))
    return _image(figure)


def study(results: Results) -> str:
    groups = results.by_setting()
    measures = [m for m in SUMMARISED if any(row[m] is not None for row in results.rows)]
    figure, axes = _axes(max(len(measures), 1), 1, 1 + 1.6 * len(measures), sharex=True)
    for (axis,), measure in zip(axes, measures, strict=False):
        means = []
        for place, rows in enumerate(groups.values()):
            values = np.array([row[measure] for row in rows], dtype=float)
            faces = ["C0" if row["status"] == "converged" else "none" for row in rows]
            axis.scatter(
                place + np.linspace(-0.1, 0.1, len(rows)),
                values,
                18,
                facecolors=faces,
                edgecolors="C0",
            )
            means.append(np.nanmean(values))
        axis.plot(means, color="0.3", linewidth=1)
        axis.set_ylabel(measure.replace("_", " "))
        if np.nanmax(means) > 30 * np.nanmin(means) > 0:
            axis.set_yscale("log")
            _plain_log(axis.yaxis)
    labels = [", ".join(key) for key in groups]
    axes[-1, 0].set_xticks(range(len(groups)), labels, rotation=90 * (sum(map(len, labels)) > 100))
    axes[-1, 0].set_xlabel(", ".join(results.varied))
    return _image(figure)
