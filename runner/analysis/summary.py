"""The table of a run: estimates with their Monte Carlo errors, and how the moves fared."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from runner.columns import Sample
from runner.display import figure
from samplers import diagnostics
from samplers.arrays import Array

MOST_MODELS = 200
COLUMNS = ("mean", "sd", "q5", "median", "q95", "mcse", "rhat", "ess_bulk", "ess_tail")
STYLES = {"mcse": ".2g", "rhat": ".4f", "ess_bulk": ",.0f", "ess_tail": ",.0f"}

Table = tuple[list[str], list[list[str]]]  # a header and rows


class ModelOdds(msgspec.Struct):
    value: int
    probability: float
    mcse: float
    bayes_factor: float  # against the most probable value, where the prior on them is uniform


class Summary(msgspec.Struct):
    variables: dict[str, dict[str, Any]]  # by scalar, then by COLUMNS
    acceptance_by_move: dict[str, list[float]]  # one rate a chain
    models: dict[str, list[ModelOdds]]  # for each Integer that is a length or that a Jump moves


@np.errstate(all="ignore")
def summarise(sample: Sample, groups: int | None = None, names: Sequence[str] = ()) -> Summary:
    sample, columns = sample.unwrapped(), np.sort(sample.steady_columns(names))
    rows = [row for block in sample.blocks(columns) for row in _rows(block, groups)]
    moves = next((v.coords["move"] for v in sample.statistics if v.name == "acceptance"), [])
    rates = [
        _mean_of_finite(b) for b in sample.blocks(sample.columns("acceptance", statistic=True))
    ]
    indices = [variable.name for variable in sample.posterior if variable.indexes_models]
    return Summary(
        variables={sample.label(column): row for column, row in zip(columns, rows, strict=True)},
        acceptance_by_move=dict(
            zip(moves, (r for each in rates for r in each.tolist()), strict=True)
        ),
        models={name: _odds(sample.read(sample.columns(name))[0]) for name in indices},
    )


def scalar_table(summary: Summary, names: Iterable[str]) -> Table:
    return ["", *COLUMNS], [[name, *_cells(summary.variables[name])] for name in names]


def model_table(summary: Summary, name: str) -> Table:
    rows = [
        [str(m.value), f"{m.probability:.4f}", f"{m.mcse:.4f}", f"{m.bayes_factor:.3g}"]
        for m in summary.models[name]
    ]
    return [name, "probability", "mcse", "Bayes factor (uniform prior)"], rows


def acceptance_table(summary: Summary) -> Table:
    by_chain = enumerate(zip(*summary.acceptance_by_move.values(), strict=True))
    rows = [[f"chain {n}", *(figure(rate, ".3f") for rate in rates)] for n, rates in by_chain]
    return ["acceptance", *summary.acceptance_by_move], rows


def decimals(spread: float) -> str:
    """The format that shows three digits of it."""
    is_plain = 1e-5 < spread < 1e7
    return f".{max(2 - math.floor(math.log10(spread)), 0)}f" if is_plain else ".9g"


def _cells(row: dict[str, Any]) -> list[str]:
    if row["constant"]:
        return [figure(row["mean"], ".6g"), "constant", *[""] * (len(COLUMNS) - 2)]
    # The estimates share the decimals of three digits of the sd, so that they line up.
    places = decimals(row["sd"])
    styles = dict.fromkeys(COLUMNS, places) | {"sd": places if "f" in places else ".3g"} | STYLES
    return [figure(row[name], styles[name]) for name in COLUMNS]


def _mean_of_finite(block: Array) -> Array:
    return np.asarray(np.nansum(block, axis=2) / np.isfinite(block).sum(axis=2))


def _errors(block: Array) -> Array:
    enough = block.shape[2] >= diagnostics.FEWEST_DRAWS
    return diagnostics.standard_error(block) if enough else np.full(len(block), np.nan)


def _rows(block: Array, groups: int | None) -> list[dict[str, Any]]:
    table = np.vstack(
        [
            block.mean(axis=(1, 2)),
            block.std(axis=(1, 2), ddof=1),
            np.quantile(block, [0.05, 0.5, 0.95], axis=(1, 2)),
            _errors(block),
            *diagnostics.measure(block, groups),
        ]
    )
    constants = diagnostics.is_constant(block.min(axis=(1, 2)), block.max(axis=(1, 2))).tolist()
    return [
        {**dict(zip(COLUMNS, numbers, strict=True)), "constant": constant}
        for numbers, constant in zip(table.T.tolist(), constants, strict=True)
    ]


def _odds(draws: Array) -> list[ModelOdds]:
    values, counts = np.unique(draws, return_counts=True)
    kept = np.sort(np.argsort(-counts)[:MOST_MODELS])
    return [
        ModelOdds(
            value=int(value),
            probability=float(count / draws.size),
            mcse=float(_errors((draws == value)[None].astype(float))[0]),
            bayes_factor=float(count / counts.max()),
        )
        for value, count in zip(values[kept], counts[kept], strict=True)
    ]
