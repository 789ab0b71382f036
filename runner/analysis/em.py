"""Monte Carlo EM, its sample grown until each step is clear of the noise (Caffo et al. 2005)."""

import secrets
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from runner.coordinator import launch
from runner.inputs.loading import load_model
from runner.options import options_from
from runner.store.reader import open_sample
from runner.store.run import Run
from samplers import Model, diagnostics
from samplers.adaptation.preflight import find_starts
from samplers.arrays import Array, Vector
from samplers.chain.compiling import compile_agreeing
from samplers.chain.snapshot import generator_for
from samplers.errors import InputError, RunError, suggestion
from samplers.kernels.density import Density
from samplers.model.program import DENSITY_ROLES, Program

CONFIDENCE = 1.64  # standard errors
GROWTH = 2.5
MOST_STEPS = 500


class MarginalMaximum(NamedTuple):
    point: dict[str, Any]
    path: list[dict[str, Any]]  # each step's estimate
    ess: float  # asked of the last sample


def monte_carlo_em(
    model: Any,
    data: Any = None,
    *,
    estimate: Sequence[str],
    tolerance: float = 1e-5,
    **options: Any,
) -> MarginalMaximum:
    """Maximise over the parameters in `estimate`, with all others integrated out.

    The density must keep every term that involves them. It ends when a step gains less than
    `tolerance` in expected log-density. `options` go to each run, which is inline unless they say.
    """
    front_end = load_model(model, data).front_end
    program = front_end.program
    layout, names = program.layout, [estimate] if isinstance(estimate, str) else list(estimate)
    inner = front_end.given(names) if 0 < len(names) < len(layout.slots) else None
    for name in names:
        if name not in layout.continuous or layout.slots[name].variable.count:
            raise InputError(
                f"{name!r} is no continuous parameter of fixed shape. "
                f"{suggestion(name, layout.continuous)}"
            )
    if inner is None:
        raise InputError("Monte Carlo EM needs parameters to estimate, and others to sample.")
    chosen = options_from({"inline": True, "seed": secrets.randbelow(10**9), **options})
    starts, _ = find_starts(program, chosen.seed or 0, 1)
    compile_agreeing(program, starts)
    with tempfile.TemporaryDirectory() as folder:
        steps = _Steps(program, inner, names, starts[0], Path(folder))
        return _iterated(steps, chosen.only(options.keys() | {"inline", "seed", "ess"}), tolerance)


def _iterated(steps: "_Steps", options: dict[str, Any], tolerance: float) -> MarginalMaximum:
    ess = options["ess"]
    path = [steps.named(free := steps.position[steps.coordinates])]
    for number in range(MOST_STEPS):
        seed = int(generator_for(options["seed"], number).integers(2**62))
        draws = steps.sample(free, options | {"ess": ess, "seed": seed})
        better, gain, error = steps.maximise(free, draws)
        free = better
        path.append(steps.named(free))
        if gain + CONFIDENCE * error < tolerance:
            return MarginalMaximum(path[-1], path, ess)
        if gain < CONFIDENCE * error:
            ess *= GROWTH
    raise RunError(f"Monte Carlo EM had not settled after {MOST_STEPS} steps, at {path[-1]}.")


class _Steps:
    def __init__(
        self, program: Program, inner: Model, names: list[str], position: Vector, folder: Path
    ) -> None:
        self.folder, self.runs = folder, 0
        self.program, self.names, self.position = program, names, position.copy()
        self.density = Density(program, generator_for(0))
        self.inner, self.coordinates = inner, program.layout.coordinates(names)

    def _values(self, free: Vector) -> Vector:
        self.position[self.coordinates] = free
        return self.density.values_of(self.position)

    def named(self, free: Vector) -> dict[str, Any]:
        named = self.program.layout.named(self._values(free))
        return {name: named[name] for name in self.names}

    def sample(self, free: Vector, options: dict[str, Any]) -> Array:
        """Chain by draw by value."""
        data, slots = self.program.data, self.program.layout.slots
        given = {**data.used, **data.prepared, **self.named(free)}
        last, out = (self.folder / str(self.runs + step) for step in (0, 1))
        earlier = last if self.runs else None
        if earlier:  # the posterior moves by little, so the first step's search still holds
            options = {"explore": "off"} | options
        status = launch.start(
            self.inner, given, out, options_from(options), lambda _: None, earlier
        )
        if status.status != "converged":
            raise RunError(
                f"The run at {self.named(free)} did not converge. {' '.join(status.reasons)}"
            )
        shutil.rmtree(last, ignore_errors=True)
        self.runs, sample = self.runs + 1, open_sample(Run(out))
        draws = np.zeros((sample.chains, sample.draws, self.program.layout.size))
        for variable in sample.posterior:
            columns = sample.read(sample.columns(variable.name))
            draws[..., slots[variable.name].values] = np.moveaxis(columns, 0, 2)
        return draws

    def maximise(self, free: Vector, draws: Array) -> tuple[Vector, float, float]:
        """The new estimate, its gain in expected log-density, and that gain's error."""
        rows, slots = draws.reshape(-1, draws.shape[2]), self.program.layout.slots
        roles = self.program.functions.keys() & DENSITY_ROLES

        def log_densities(trial: Vector) -> Vector:
            values = self._values(trial)
            for name in self.names:
                rows[:, slots[name].values] = values[slots[name].values]
            return np.asarray(sum(self.density.each(role, rows, 1)[:, 0] for role in sorted(roles)))

        def loss(trial: Vector) -> float:
            return float(
                np.nan_to_num(-(log_densities(trial) - before).mean(), nan=1e100, posinf=1e100)
            )

        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            before = log_densities(free)
            better = minimize(loss, free, method="BFGS", options={"gtol": 1e-5}).x
            gains = (log_densities(better) - before).reshape(1, *draws.shape[:2])
        return better, float(gains.mean()), float(diagnostics.standard_error(gains)[0])
