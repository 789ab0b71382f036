"""Running one cell to its end, and measuring it."""

from typing import Any

import numpy as np

from runner.coordinator import launch
from runner.inputs.loading import load_model
from runner.options import options_from
from runner.store.bucket import Superseded
from runner.store.reader import open_sample
from runner.store.run import Run
from runner.store.status import Status
from runner.study.grid import Cell
from samplers.errors import InputError, RunError, suggestion

MEASURES = (
    "draws",
    "evaluations",
    "seconds",
    "rhat",
    "ess_bulk",
    "ess_tail",
    "ess_per_evaluation",
    "acceptance",
    "error",
)
ENDED = ("converged", "not_converged")


def failure(cause: str) -> dict[str, Any]:
    return {"status": "failed", **dict.fromkeys(MEASURES), "reasons": cause}


class CellWorker:
    def __init__(self, out: str) -> None:
        self.out = out

    def halt(self) -> None:
        """A cell is an ordinary run, which may be killed at any time."""

    def run(self, task: Cell) -> dict[str, Any]:
        run = Run(f"{self.out}/cells/{task.name}")
        try:
            existed = run.exists()
            try:
                status = _finish(run, task)
            except (InputError, Superseded) as error:
                # An actor of a killed study lives on for a moment, and may have got there first.
                if not isinstance(error, Superseded) and (existed or not run.exists()):
                    raise
                status = _finish(run, task)
            return _measures(run, status, task.truth)
        except (InputError, RunError) as error:
            return failure(str(error))


def _finish(run: Run, cell: Cell) -> Status:
    if not run.exists():
        loaded = load_model(cell.model, cell.data, cell.values)
        if unused := cell.values.keys() - loaded.program.data.used.keys():
            raise InputError(f"No function of the model takes the value {min(unused)!r}.")
        options = options_from({**cell.options, "inline": True})
        return launch.start(loaded, None, run.url, options, lambda _: None)
    if (status := run.status()).status in ENDED:
        return status
    placement = {"inline": True, "max_time": cell.options.get("max_time")}
    return launch.resume(run.url, None, None, placement, lambda _: None)


def _measures(run: Run, status: Status, truth: dict[str, float]) -> dict[str, Any]:
    ess = min(status.ess_bulk or 0, status.ess_tail or 0)
    rates = [rate for rate in status.acceptance if rate is not None]
    return {
        "status": status.status,
        **{name: getattr(status, name) for name in MEASURES[:6]},
        "ess_per_evaluation": ess / status.evaluations if ess else None,
        "acceptance": float(np.mean(rates)) if rates else None,
        "error": _error(run, truth) if truth and status.draws else None,
        "reasons": " ".join(status.reasons),
    }


def _error(run: Run, truth: dict[str, float]) -> float:
    """The largest absolute error among the means that are known."""
    sample = open_sample(run)
    columns = {sample.label(column): column for column in range(sample.posterior_width)}
    if name := min(truth.keys() - columns.keys(), default=None):
        raise InputError(
            f"The truth names {name!r}, which the run lacks. {suggestion(name, columns)}"
        )
    return max(
        abs(float(sample.read(np.array([columns[name]])).mean()) - mean)
        for name, mean in truth.items()
    )
