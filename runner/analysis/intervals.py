"""Estimates as a paper gives them: medians with central intervals, and the best point seen."""

import math
import re
from collections.abc import Sequence

import msgspec
import numpy as np

from runner.analysis.summary import Table, decimals
from runner.display import figure
from runner.store.location import Location
from runner.store.reader import open_sample
from runner.store.run import Run
from samplers.errors import InputError

ONE_SIGMA = 0.6827
GREEK = re.compile(
    "alpha|beta|[gG]amma|[dD]elta|epsilon|zeta|eta|[tT]heta|iota|kappa|[lL]ambda|mu|nu|[xX]i|[pP]i"
    "|rho|[sS]igma|tau|[uU]psilon|[pP]hi|chi|[pP]si|[oO]mega"
)
ESCAPES = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Interval(msgspec.Struct):
    median: float
    low: float
    high: float
    best: float  # in the draw of the highest density


class Intervals(msgspec.Struct):
    probability: float
    intervals: dict[str, Interval]
    best_log_density: float
    is_natural: bool  # if not, that density includes the Jacobians of a library's transforms

    def table(self) -> Table:
        rows = []
        for name, (median, low, high, best) in self._numbers():
            style = decimals((high - low) / 2)
            cells = (figure(x, style) for x in (median, median - low, high - median, best))
            rows.append(
                [name, *(sign + x for sign, x in zip(("", "-", "+", ""), cells, strict=True))]
            )
        return ["", "median", "minus", "plus", "best"], rows

    def caption(self) -> str:
        scale = "" if self.is_natural else " on the unconstrained scale"
        return (
            f"Medians with central {100 * self.probability:.4g}% intervals. The best point is the "
            f"draw of the highest density{scale}."
        )

    def latex(self) -> str:
        """A `tabular` that needs no package."""
        lines = [f"% {self.caption()}", r"\begin{tabular}{lrr}", r"\hline"]
        lines += [r"Parameter & Median & Best \\", r"\hline"]
        for name, numbers in self._numbers():
            lines.append(rf"{_latex_name(name)} & {' & '.join(_latex_numbers(*numbers))} \\")
        return "\n".join([*lines, r"\hline", r"\end{tabular}"])

    def _numbers(self) -> list[tuple[str, tuple[float, ...]]]:
        return [(name, msgspec.structs.astuple(row)) for name, row in self.intervals.items()]


@np.errstate(all="ignore")
def intervals(
    path: Location, probability: float = ONE_SIGMA, variables: Sequence[str] = ()
) -> Intervals:
    """Of these variables or scalars; by default, of all."""
    if not 0 < probability < 1:
        raise InputError(f"An interval's probability is between 0 and 1, not {probability:g}.")
    sample = open_sample(Run(path)).unwrapped()
    columns = sample.steady_columns([variables] if isinstance(variables, str) else variables)
    densities, is_natural = sample.natural_density()
    levels, rows = [0.5, (1 - probability) / 2, (1 + probability) / 2], []
    for block in sample.blocks(np.sort(columns)):
        draws = block.reshape(len(block), -1)
        rows += np.vstack(
            [np.quantile(draws, levels, axis=1), draws[:, densities.argmax()]]
        ).T.tolist()
    by_column = dict(zip(np.sort(columns), rows, strict=True))
    found = {sample.label(column): Interval(*by_column[column]) for column in columns}
    return Intervals(probability, found, float(densities.max()), is_natural)


def as_latex_text(text: str) -> str:
    return "".join(ESCAPES.get(char, char if char.isprintable() else " ") for char in text)


def _latex_name(name: str) -> str:
    """A Greek letter's name becomes the letter, with what follows it as a subscript."""
    parts = re.fullmatch(r"([A-Za-z]+)(?:_([A-Za-z\d]+)|(\d+)|\[([\d, ]+)\])?", name)
    if not (parts and (GREEK.fullmatch(parts[1]) or len(parts[1]) == 1)):
        return "{" + as_latex_text(name) + "}"  # a bracket after a line break would be an option
    letter, subscript = parts[1], parts[2] or parts[3] or parts[4]
    symbol = letter if len(letter) == 1 else "\\" + letter
    return rf"${symbol}_{{\mathrm{{{subscript}}}}}$" if subscript else f"${symbol}$"


def _latex_numbers(median: float, low: float, high: float, best: float) -> tuple[str, str]:
    """Two digits of the smaller error, with a common power of ten where that is shorter."""
    if not np.isfinite([median, low, high, best]).all():
        return "--", "--"
    errors = [error for error in (median - low, high - median) if error > 0]
    if not errors:
        return f"${median:.10g}$", f"${best:.10g}$"
    last = math.floor(math.log10(min(errors))) - 1
    first = math.floor(math.log10(max(abs(median), *errors)))
    power = first if first < -3 or last > 3 else 0

    def shown(number: float) -> str:
        return f"{round(number / 10.0**power, power - last) + 0:.{max(power - last, 0)}f}"

    times = rf" \times 10^{{{power}}}" if power else ""
    estimate = f"{shown(median)}^{{+{shown(high - median)}}}_{{-{shown(median - low)}}}"
    return f"${estimate}{times}$", f"${shown(best)}{times}$"
