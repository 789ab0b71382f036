"""A study's results as one tidy table, and summarised across seeds."""

import csv
import io
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from runner.analysis.exporting import as_text
from runner.store.bucket import Bucket

if TYPE_CHECKING:
    from xarray import Dataset

SUMMARISED = ("evaluations", "seconds", "ess_per_evaluation", "acceptance", "error")
Row = dict[str, Any]


class Results(msgspec.Struct):
    name: str
    out: str
    settings: list[str]
    rows: list[Row]  # one a cell

    @property
    def varied(self) -> list[str]:
        others = (name for name in self.settings if name != "seed")
        return [name for name in others if len({str(row[name]) for row in self.rows}) > 1]

    def by_setting(self) -> dict[tuple[str, ...], list[Row]]:
        groups: dict[tuple[str, ...], list[Row]] = {}
        varied = self.varied
        for row in self.rows:
            key = tuple("default" if row[name] is None else str(row[name]) for name in varied)
            groups.setdefault(key, []).append(row)
        return groups


def across_seeds(results: Results) -> tuple[list[str], list[list[str]]]:
    """A header, and for each setting the mean ± sd of each measure."""

    def spread(rows: list[Row], name: str) -> str:
        values = [row[name] for row in rows if row[name] is not None]
        if not values:
            return "-"
        style = ",.0f" if name == "evaluations" else ".3g"
        sd = f" ± {np.std(values, ddof=1):{style.replace('3', '2')}}" if len(values) > 1 else ""
        return f"{np.mean(values):{style}}{sd}"

    lines = [
        [
            *key,
            f"{sum(row['status'] == 'converged' for row in rows)}/{len(rows)}",
            *(spread(rows, name) for name in SUMMARISED),
        ]
        for key, rows in results.by_setting().items()
    ]
    return [*results.varied, "converged", *SUMMARISED], lines


def as_dataset(results: Results) -> "Dataset":
    import xarray

    def column(name: str) -> tuple[str, Any]:
        values = [row[name] for row in results.rows]
        if any(isinstance(value, str | list) for value in values):
            return "cell", np.array(
                ["" if value is None else str(value) for value in values], object
            )
        return "cell", np.array(values, dtype=float if None in values else None)

    columns = {name: column(name) for name in results.rows[0]}
    coords = {name: columns.pop(name) for name in ("cell", *results.settings)}
    return xarray.Dataset(columns, coords, {"study": results.name})


def store(bucket: Bucket, results: Results) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(results.rows[0])
    for row in results.rows:
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row.values())
    bucket.put("table.csv", text.getvalue().encode())
    bucket.put("table.nc", bytes(as_dataset(results).to_netcdf(engine="h5netcdf")))
