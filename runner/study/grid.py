"""A study file, as the cells that it stands for."""

import hashlib
import itertools
from pathlib import Path
from typing import Any

import msgspec

from runner.files import read_toml
from runner.inputs.bundle import digest_of
from runner.options import SAMPLING, STOPPING, options_from, underscored
from samplers import examples
from samplers.errors import InputError, suggestion

OPTIONS = (*SAMPLING, *STOPPING, "max_time")
KEYS = ("model", "data", "values", "truth", "cases", "seeds", *OPTIONS)
MOST_CELLS = 100_000


class Cell(msgspec.Struct, frozen=True):
    name: str  # from all that its draws depend on, so that an edit never reuses a stale run
    settings: dict[str, Any]  # as the study gives them
    model: str
    data: str | None
    values: dict[str, Any]
    options: dict[str, Any]
    truth: dict[str, float]


def read_cells(path: Path) -> list[Cell]:
    study = _checked(read_toml(path), path, KEYS)
    cases = study.pop("cases", [{}])
    if not isinstance(cases, list) or not all(isinstance(case, dict) for case in cases):
        raise InputError(f"Write each case of {path} under [[cases]].")
    cells: dict[str, Cell] = {}
    digests: dict[str, str] = {}
    for case in cases:
        own = _checked(case, path, tuple(key for key in KEYS if key != "cases"))
        merged = (
            study
            | own
            | {key: study.get(key, {}) | own.get(key, {}) for key in ("values", "truth")}
        )
        truth, axes = merged.pop("truth"), _axes(merged, path)
        for choice in itertools.islice(itertools.product(*axes.values()), MOST_CELLS + 1):
            cell = _cell(dict(zip(axes, choice, strict=True)), truth, path, digests)
            cells[cell.name] = cell
    if not 0 < len(cells) <= MOST_CELLS:
        raise InputError(
            f"{path} must give from 1 to {MOST_CELLS:,} cells. Is a list empty, or too long?"
        )
    return list(cells.values())


def _checked(table: dict[str, Any], path: Path, keys: tuple[str, ...]) -> dict[str, Any]:
    table = underscored(table)
    for key in table:
        if key not in keys:
            raise InputError(f"{path} has the unknown key {key!r}. {suggestion(key, keys)}")
    for key in ("values", "truth"):
        if not isinstance(table.get(key, {}), dict):
            raise InputError(f"Write {key} in {path} as a table, under [{key}].")
        for name, value in table.get(key, {}).items():
            each = value if isinstance(value, list) and key == "values" else [value]
            if not all(isinstance(number, int | float) for number in each):
                raise InputError(f"{key}.{name} in {path} must be a number.")
    return table


def _axes(settings: dict[str, Any], path: Path) -> dict[str, list[Any]]:
    """A list is an axis of the grid, and anything else holds throughout."""
    seeds = settings.pop("seeds", None)
    if seeds is not None and "seed" in settings:
        raise InputError(f"{path} gives both seed and seeds.")
    if isinstance(seeds, int) and 0 <= seeds <= MOST_CELLS:
        seeds = list(range(1, seeds + 1))
    seeds = settings.pop("seed", 1) if seeds is None else seeds
    values = {f"values.{name}": value for name, value in settings.pop("values").items()}
    return {
        name: value if isinstance(value, list) and name != "monitor" else [value]
        for name, value in {**settings, **values, "seed": seeds}.items()
    }


def _cell(
    settings: dict[str, Any], truth: dict[str, float], path: Path, digests: dict[str, str]
) -> Cell:
    def located(key: str) -> str:
        name = settings.get(key)
        if not isinstance(name, str):
            raise InputError(f"{path} must name its {key} file, in quotes.")
        file = (
            examples.path_of(name)
            if name.startswith(examples.PREFIX)
            else path.parent / Path(name).expanduser()
        )
        if name not in digests:
            digests[name] = digest_of(str(file))
        return str(file.absolute())

    model, data = located("model"), located("data") if "data" in settings else None
    options = {name: value for name, value in settings.items() if name in OPTIONS}
    options_from(options)
    values = {name.partition(".")[2]: value for name, value in settings.items() if "." in name}
    identity = [
        sorted(settings.items()),
        [digests[settings[key]] for key in ("model", "data") if key in settings],
    ]
    name = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:12]
    return Cell(name, settings, model, data, values, options, truth)
