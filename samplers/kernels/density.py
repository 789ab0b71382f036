"""A program's compiled target as Python sees it: evaluate it, and turn its faults into errors."""

import contextlib
import ctypes
from collections.abc import Callable

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.errors import Rejected, RunError, users_traceback
from samplers.kernels import conversions
from samplers.kernels import target as kernel
from samplers.kernels.target import Point, Routine, Target, new_point
from samplers.model.glue import UserFunction
from samplers.model.program import Program
from samplers.native.frame import FAILED, RAISED, UNDEFINED, Addresses, Frame, put

Callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64)
DOMAIN_ERRORS = (ArithmeticError, ValueError)  # LinAlgError is a ValueError
NO_SEEDS = np.zeros(0)
FAULTS = {
    kernel.INFINITE: "The density is +inf at {point}, right beside the posterior's mass. A "
    "density must be finite or -inf.",
    kernel.CUT: "The density is undefined (NaN or an arithmetic error) at {point}, right beside "
    "the posterior's mass, which rejecting such points would cut off. Repair it there, or "
    "return -inf if the point is truly impossible.",
    kernel.WRONG_SIZE: "`{role}` returned {count} numbers, which doesn't fit what it updates, at "
    "{point}.",
    kernel.IMPOSSIBLE_DRAW: "A Gibbs draw left the parameters' support or went where the density "
    "is zero, from or to {point}. `mcmc check` compares each conditional with the density.",
}


class Halted(Exception):
    """The chain was told to stop in the middle of a step."""


class Density:
    def __init__(self, program: Program, rng: np.random.Generator) -> None:
        self.program, layout = program, program.layout
        self.proposal_rng = rng  # a chain gives independent proposals a stream of their own
        self.last_error: BaseException | None = None
        self._callbacks: list[object] = []
        self.batched = program.batched
        derived = sum(variable.size for variable in program.derived + program.blobs)
        self.frame = Frame(
            values=np.zeros(layout.size),
            supplied=np.zeros(2 * len(layout.slots)),
            results=np.zeros(2 * layout.size + derived + 1),
            data=Addresses(arrays=np.zeros(0)),
            rng=rng,
        )
        self.routines = {
            role: self._routine(number, function)
            for number, (role, function) in enumerate(program.functions.items())
        }
        absent = Routine(fast=0, python=0, data=self.frame.data, number=-1)
        limits = program.extrapolation.limits
        bounded = np.flatnonzero(np.isfinite(limits).any(axis=0))
        self._inner = self.new_point()
        self.target = Target(
            spans=layout.spans(),
            frame=self.frame,
            rng=rng,
            prior=self.routines[program.density.role],
            likelihood=self.routines.get("log_likelihood", absent),
            gradient=self.routines.get("gradient", absent),
            current=self.new_point(),
            proposal=self.new_point(),
            probe=self.new_point(),
            reference_mean=np.zeros(0),
            reference_scale=np.zeros(0),
            evaluator=kernel.evaluator.address,
            bounded=bounded,
            limits=limits[:, bounded],
            extrapolator=self._address_of(self._extrapolate),
            outer=self.new_point(),
            known=np.zeros((0, 0)),
        )

    def new_point(self) -> Point:
        layout = self.program.layout
        return new_point(layout.dimension, layout.size, self.program.blob_size)

    def _address_of(self, function: Callable[[int], float]) -> int:
        self._callbacks.append(callback := Callback(function))
        return ctypes.cast(callback, ctypes.c_void_p).value or 0

    def _routine(self, number: int, function: UserFunction) -> Routine:
        python = self._address_of(self._guarded(function.python))
        data = Addresses(arrays=np.array(function.words, dtype=np.int64))
        return Routine(fast=function.address or python, python=python, data=data, number=number)

    def _guarded(self, function: Callable[..., object]) -> Callable[[int], float]:
        frame = self.frame
        values, supplied, results, rng = frame.values, frame.supplied, frame.results, frame.rng

        def callback(_frame: int) -> float:
            try:
                frame.count = put(results, 0, function(values, supplied, rng))
            except Rejected as error:
                self.last_error, frame.count = error, put(results, 0, -np.inf)
            except BaseException as error:  # nothing may cross into C
                self.last_error = error
                frame.count = UNDEFINED if isinstance(error, DOMAIN_ERRORS) else FAILED
            return 0.0

        return callback

    def _extrapolate(self, _frame: int) -> float:
        target, outer, inner = self.target, self.target.outer, self._inner

        def evaluate(position: Vector) -> Vector:
            inner.position[:] = position
            kernel.evaluator(target, inner, outer.has_gradient)
            gradient = inner.gradient if outer.has_gradient else ()
            return np.concatenate([(inner.log_prior, inner.log_likelihood), gradient])

        settings = target.extrapolator, target.floor, target.undefined
        target.extrapolator, target.floor = 0, np.inf
        try:
            terms = self.program.extrapolation.terms(outer.position, evaluate)
            outer.log_prior, outer.log_likelihood = terms[:2]
            outer.gradient[: terms.size - 2], outer.blobs[:] = terms[2:], inner.blobs
        except BaseException as error:  # nothing may cross into C
            self.last_error, target.fault = error, kernel.EXCEPTION
        target.extrapolator, target.floor, target.undefined = settings
        return 0.0

    def at(self, position: Vector, point: Point | None = None, *, gradient: bool = False) -> float:
        """The log-density, with the details left in `point`: by default, the current one."""
        point = point or self.target.current
        point.position[:] = position
        value = kernel.evaluator(self.target, point, gradient)
        self.raise_fault()
        return value

    def evaluate_ahead(self, positions: Matrix) -> None:
        """In one call of a vectorised density. What goes wrong is left for `at` to meet."""
        assert self.batched
        target, probe, rows = self.target, self.target.probe, {}
        for at, probe.position[:] in enumerate(positions):
            if conversions.place(target, probe) > -np.inf:
                rows[at] = probe.values.copy()
        target.known, target.known_at = np.zeros((0, 0)), 0
        with contextlib.suppress(Exception):
            terms = self.batched(np.array(list(rows.values()))) if rows else np.zeros((0, 2))
            is_plain = terms[:, :2].sum(axis=1) < np.inf
            target.known = np.hstack([positions[list(rows)], terms])[is_plain]

    def position_of(self, values: Vector) -> Vector | None:
        """None where the values are outside their support."""
        probe = self.target.probe
        probe.values[:], probe.position[:] = values, 0.0
        return probe.position.copy() if conversions.locate(self.target, probe) else None

    def values_of(self, position: Vector) -> Vector:
        probe = self.target.probe
        probe.position[:] = position
        conversions.place(self.target, probe)
        return probe.values.copy()

    def results(self, role: str, values: Vector, *, in_python: bool = False) -> Vector | None:
        """What one function gives at these values, flattened; None if it is undefined there."""
        frame, routine = self.frame, self.routines[role]
        frame.values[:], frame.data, frame.count = values, routine.data, RAISED
        if not in_python:
            Callback(routine.fast)(frame.address)
        if frame.count == RAISED:
            Callback(routine.python)(frame.address)
        if frame.count == FAILED:
            raise self.exception(role)
        return None if frame.count < 0 else frame.results[: frame.count].copy()

    def each(self, role: str, values: Matrix, size: int, seeds: Vector = NO_SEEDS) -> Matrix:
        """One function's results for every row of values."""
        results = np.zeros((len(values), size))
        if size:
            work = conversions.Derivation(
                routine=self.routines[role], values=values, seeds=seeds, derived=results
            )
            conversions.derive(self.target, work)
            self.raise_fault()
        return results

    def stored_row_values(self, values: Matrix, seeds: Vector = NO_SEEDS) -> Matrix:
        """All that is stored of these draws. Generated quantities take a seed each.

        Blobs are those that follow a row's values, or else NaN.
        """
        program, size = self.program, self.program.layout.size
        blobs = np.full((len(values), program.blob_size), np.nan)
        if values.shape[1] > size:
            values, blobs = values[:, :size], values[:, size:]
        derived = self.each("derived", values, sum(v.size for v in program.derived), seeds)
        return np.hstack([program.stored_values(values), derived[:, program.derived_order], blobs])

    def drop_likelihood(self) -> None:
        self.target.likelihood = Routine(fast=0, python=0, data=self.frame.data, number=-1)
        self.batched = None

    def halt(self) -> None:
        self.target.fault = kernel.HALTED

    def raise_fault(self) -> None:
        fault = self.target.fault
        if not fault:
            return
        if fault == kernel.HALTED:
            raise Halted
        role = list(self.routines)[self.target.last_routine]
        if fault == kernel.EXCEPTION:
            raise self.exception(role)
        point = self.program.layout.describe(self.frame.values)
        raise RunError(FAULTS[fault].format(point=point, role=role, count=self.frame.count))

    def exception(self, role: str) -> BaseException:
        error = self.last_error or KeyboardInterrupt()
        if isinstance(error, KeyboardInterrupt):
            return error
        point = self.program.layout.describe(self.frame.values)
        return RunError(f"`{role}` failed at {point}:\n{users_traceback(error)}")
