"""trace.zarr in ArviZ's schema, and the mark of how much of the run it holds."""

from typing import Any

import msgspec
import numpy as np

from runner.store.run import FORMAT, Run
from runner.store.stage import Stage
from runner.store.table import Field, Table
from samplers.adaptation.phase import Phase
from samplers.arrays import Array
from samplers.chain.snapshot import Rows
from samplers.errors import RunError
from samplers.kernels import sweep
from samplers.kernels.density import Density
from samplers.model.program import Program
from samplers.model.variable import Datum, Variable

PREDICTED = (
    "posterior_predictive",
    "predictions",
    "log_likelihood",
    "predictions_log_likelihood",
    "predictive_density",
)
COUNTS = (
    "n_evaluations",
    "n_undefined",
    "diverging",
    "n_proposals",
    "mode",
    "round_trips",
    "misses",
    "window",
)
HISTORY_CHUNK = 1024


class Check(msgspec.Struct, frozen=True):
    phase: int
    draws: int
    evaluations: int
    rhat: float | None
    ess_bulk: float | None
    ess_tail: float | None


class Mark(msgspec.Struct):
    """Published with the draws, in one write. A resumed coordinator starts from it."""

    phase: int = 0  # the first that the trace does not hold whole
    warmup_draws: int = 0
    draws: int = 0
    next_check: int = 0
    target: dict[str, Any] = {}  # for which that check was planned
    watchlist: list[int] = []
    has_converged: bool = False
    differing: list[str] = []  # compiled functions that proved wrong after it had converged
    checking: int = 0  # evaluations that the verdict has made in this phase
    history: list[Check] = []
    notes: list[str] = []


def read_mark(stage: Stage) -> Mark:
    return msgspec.json.decode(stage.attributes.get("mark", "{}"), type=Mark)


class Trace:
    def __init__(self, run: Run, program: Program, chains: int, attributes: dict[str, Any]) -> None:
        self.stage, self.program, self.chains = Stage(run), program, chains
        self.mark = read_mark(self.stage)
        self.stage.attributes |= {**attributes, "format": FORMAT}
        for group, data in _data_groups(program).items():
            for variable, value in data.values():
                self.stage.constant(f"{group}/{variable.name}", value, variable.dimensions)
                self.stage.coordinates(group, variable)
        self._warmup_statistics = [*self._common_statistics(), _statistic("window")]
        self.warmup = self._table("warmup_", self._warmup_statistics, self.mark.warmup_draws)
        self.statistics: list[Variable] = []
        self.kept: Table | None = None

    def _common_statistics(self) -> list[Variable]:
        names = ["lp", "acceptance_rate", "n_evaluations", "n_undefined"]
        if self.program.has_gradient:
            names.append("diverging")
        elif self.program.is_split:
            names.append("total_log_likelihood")
        return [_statistic(name) for name in names]

    def _table(
        self, prefix: str, statistics: list[Variable], published: int, expected: int = 0
    ) -> Table:
        groups = {f"{prefix}posterior": self.program.variables, f"{prefix}sample_stats": statistics}
        for group, variables in groups.items():
            described = msgspec.json.encode(variables).decode()
            self.stage.group(group, variables=described, inference_library="mcmc-runner")
        fields = [Field(group, variable) for group in groups for variable in groups[group]]
        return Table(self.stage, fields, self.chains, published, expected)

    def note_starts(self, phase: Phase) -> None:
        """Where the chains first set out, as stored values."""
        if "starts" not in self.stage:
            density = Density(self.program, np.random.default_rng(0))
            values = np.array([density.values_of(start) for start in phase.starts])
            try:
                with np.errstate(all="ignore"):
                    rows = density.stored_row_values(values)
            except RunError:  # `derived` need only work where the draws are
                rows = np.full((len(values), sum(v.size for v in self.program.variables)), np.nan)
            self.stage.constant("starts/values", rows, ("chain", "column"))

    def begin_sampling(self, phase: Phase, moves: list[str], expected: int) -> Table:
        self.statistics = self._common_statistics()
        self.statistics.append(Variable("acceptance", (len(moves),), ("move",), {"move": moves}))
        if any(tuning.name == "fitted" for tuning in phase.tunings):
            self.statistics += map(_statistic, ("log_weight", "n_proposals", "log_weight_sum"))
        if any(tuning.uses_gradient for tuning in phase.tunings):
            self.statistics.append(_statistic("energy"))
        if not self.program.layout.has_hidden_jacobian:
            self.statistics.append(_statistic("log_jacobian"))
        if phase.modes:
            self.statistics.append(_statistic("mode"))
        if phase.tempering:
            powers = phase.tempering.powers.tolist()
            tilt = Variable("tilt", (len(powers),), ("power",), {"power": powers})
            self.statistics += [_statistic("round_trips"), _statistic("misses"), tilt]
        if self.mark.draws:  # an earlier release may have kept fewer
            self.statistics = [v for v in self.statistics if f"sample_stats/{v.name}" in self.stage]
        self.kept = self._table("", self.statistics, self.mark.draws, expected)
        return self.kept

    def discard_kept(self) -> None:
        for group in ("posterior", "sample_stats", *PREDICTED):
            self.stage.remove(group)
        self.kept, self.mark.draws, self.mark.next_check, self.mark.watchlist = None, 0, 0, []
        self.mark.checking = 0

    def discard_warmup(self) -> None:
        for group in ("warmup_posterior", "warmup_sample_stats", "starts"):
            self.stage.remove(group)
        self.warmup = self._table("warmup_", self._warmup_statistics, 0)

    def append(self, phase: Phase, rows: Rows) -> None:
        table, wanted = self.warmup, self._warmup_statistics
        if self.kept:
            table, wanted = self.kept, self.statistics
        named = _named_statistics(phase, rows)
        table.append([rows["values"], *(named[variable.name] for variable in wanted)])

    @property
    def tables(self) -> list[Table]:
        return [self.warmup, self.kept] if self.kept else [self.warmup]

    def publish(self, **attributes: Any) -> None:
        for table in self.tables:
            table.write()
        self.mark.warmup_draws = self.warmup.draws
        if self.kept:
            self.mark.draws = self.kept.draws
        elif "posterior" not in self.stage:
            self._table("", self._common_statistics(), 0).write()  # empty, for readers' sake
        self._write_history()
        self.stage.attributes |= {**attributes, "mark": msgspec.json.encode(self.mark).decode()}
        self.stage.publish()
        for table in self.tables:
            table.settle()

    def _write_history(self) -> None:
        for name in Check.__struct_fields__ if self.mark.history else ():
            dtype = float if name.startswith(("rhat", "ess")) else int
            values: Array = np.array([getattr(c, name) for c in self.mark.history], dtype=dtype)
            path = f"diagnostics/{name}"
            self.stage.array(path, values.shape, [HISTORY_CHUNK], dtype, ["check"])[:] = values


def _data_groups(program: Program) -> dict[str, dict[str, Datum]]:
    return {"observed_data": program.observed, "constant_data": program.constants}


def array_names(program: Program) -> list[str]:
    """Those that the user chose, with their groups."""
    drawn = {f"posterior/{name}" for v in program.variables for name in (v.name, *v.coords)}
    given = {f"{group}/{name}" for group, data in _data_groups(program).items() for name in data}
    return sorted(drawn | given)


def _statistic(name: str) -> Variable:
    return Variable(name, integer=name in COUNTS, derived=True)


def _named_statistics(phase: Phase, rows: Rows) -> dict[str, Array]:
    named = dict(zip(sweep.STATISTICS, np.moveaxis(rows["statistics"], 2, 0), strict=True))
    rates = rows["acceptances"]  # NaN for a move that was not tried
    tried, ones = np.isfinite(rates), np.ones(rates.shape[2])
    named["acceptance"] = rates
    named["acceptance_rate"] = (np.where(tried, rates, 0) @ ones) / (tried @ ones)
    named["diverging"] = named["diverging"] > 0
    named["window"] = np.full(rates.shape[:2], phase.index)
    if phase.tempering:
        tilts = rows["tilts"]
        named |= {"round_trips": tilts[..., 0], "misses": tilts[..., 1], "tilt": tilts[..., 2:]}
    return named | {"mode": rows.get("mode", rates)}
