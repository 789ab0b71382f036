"""The MAP, by annealing from many starts on the actors."""

import contextlib
import functools
import secrets
import warnings
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from runner.inputs.loading import load_model
from runner.options import WHERE, options_from
from runner.workers import Lost, open_pool, run_all
from runner.workers.provision import Provision
from samplers.adaptation.preflight import find_starts
from samplers.annealing import COLDEST, COOLING, Maximum, anneal, default_sweeps
from samplers.arrays import Vector
from samplers.chain.compiling import compile_agreeing
from samplers.chain.snapshot import generator_for
from samplers.chain.stages import Walker
from samplers.checks import check_cheaply
from samplers.errors import InputError, RunError, suggestion
from samplers.kernels.density import Density
from samplers.model.program import Program
from samplers.model.variable import split_row

AGREEMENT = 1e-3  # in log-density


class Optimum(msgspec.Struct):
    point: dict[str, Any]
    log_density: float
    unbounded: bool  # then there is no MAP, and `point` is where the search gave out
    agreeing: int  # starts that reached this log-density
    starts: int
    evaluations: int
    seed: int


class Annealer:
    def __init__(self, seed: int, temperatures: Vector, program: Program) -> None:
        self.seed, self.temperatures, self.program = seed, temperatures, program

    def run(self, task: int) -> Maximum:
        with warnings.catch_warnings(action="ignore"):
            return anneal(self.program, self.seed, task, self.temperatures)

    def halt(self) -> None:
        """Nothing is kept of an unfinished search."""


def optimize(
    model: Any,
    data: Any = None,
    *,
    starts: int = 16,
    steps: int | None = None,
    cooling: str = "geometric",
    temperature: float = 10.0,
    **options: Any,
) -> Optimum:
    """The highest point of the density on the natural scale. `options`: seed, and placement."""
    chosen = options_from(options, ("seed", "threads", *WHERE))
    if cooling not in COOLING:
        raise InputError(f"There is no cooling {cooling!r}. {suggestion(cooling, COOLING)}")
    if min(starts, 1 if steps is None else steps) < 1 or not COLDEST <= temperature < np.inf:
        raise InputError(
            f"Starts and steps must be at least 1, and the temperature at least {COLDEST}."
        )
    seed = secrets.randbelow(10**9) if chosen.seed is None else chosen.seed
    loaded = load_model(model, data).on_natural_scale()
    program = loaded.program
    steps = steps or default_sweeps(program.layout.dimension)
    worker = functools.partial(Annealer, seed, COOLING[cooling](temperature, steps))
    with (
        threadpool_limits(chosen.threads),
        contextlib.closing(open_pool(chosen, starts, 1)) as pool,
    ):
        first, _ = find_starts(program, seed, 2)
        check_cheaply(program, first)
        provision = Provision(pool, loaded, chosen.threads)
        compile_agreeing(program, first)
        density = Density(program, generator_for(seed))
        Walker(density, program.schedule.hot_stages)  # compiles its kernels once, for all actors
        provision.start(worker)
        results = dict(run_all(pool, range(starts)))
    if lost := [number for number, result in results.items() if isinstance(result, Lost)]:
        raise RunError(
            f"The actor of start {lost[0]} kept dying. --inline meets it in one process."
        )
    maxima: list[Maximum] = [results[number] for number in range(starts)]
    best = max(maxima, key=lambda maximum: (maximum.unbounded, maximum.log_density))
    return Optimum(
        point=_point(density, best.values),
        log_density=float(best.log_density),
        unbounded=best.unbounded,
        agreeing=sum(
            s.unbounded if best.unbounded else bool(s.log_density > best.log_density - AGREEMENT)
            for s in maxima
        ),
        starts=starts,
        evaluations=sum(maximum.evaluations for maximum in maxima),
        seed=seed,
    )


def _point(density: Density, values: Vector) -> dict[str, Any]:
    program = density.program
    if program.stores_values:
        return program.layout.named(values)
    named = split_row(program.variables, density.stored_row_values(values[None])[0])
    return {
        variable.name: named[variable.name]
        for variable in program.variables
        if not variable.derived
    }
