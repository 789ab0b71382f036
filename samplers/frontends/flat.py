"""A function of one vector, as emcee, dynesty and nautilus take it."""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.errors import InputError, users_traceback
from samplers.frontends import flat_options, jax_model
from samplers.frontends.flat_options import FlatOptions, check_distinct
from samplers.frontends.flat_results import Blobs, by_row, has_extras
from samplers.frontends.protocol import FrontEnd
from samplers.model.glue import WHOLE, UserFunction, glue
from samplers.model.layout import Layout
from samplers.model.parameters import Parameter, Periodic
from samplers.model.program import Program, observed_in
from samplers.model.schedule import schedule_of
from samplers.model.scope import Data, arguments_of, frozen
from samplers.model.variable import Variable
from samplers.native.frame import numbers

FILE_NAMES = ("log_prob", "log_likelihood", "initial", "args", "kwargs", *flat_options.NAMES)
EXAMPLES = 200  # points tried for a finite result, which shows what the function returns
EDGE = 1e-12  # of the unit cube


def is_in_file(names: Mapping[str, Any]) -> bool:
    is_model = "parameters" in names or ("model" in names and "initial" not in names)
    return "prior_transform" in names or ("log_prob" in names and not is_model)


def from_file(names: Mapping[str, Any], given: Mapping[str, Any]) -> "Flat":
    """Arguments that `args` and `kwargs` leave open are matched by name to the data."""
    role = "log_likelihood" if "prior_transform" in names else "log_prob"
    if not callable(function := names.get(role)):
        raise InputError(f"The model file must define the function `{role}`.")
    options = {name: names.get(name) for name in flat_options.NAMES}
    options["blobs"] = names.get("blobs", True)
    initial = None if "prior_transform" in names else names.get("initial")
    args, kwargs, data = names.get("args", ()), names.get("kwargs", {}), Data(given)
    stated = flat_options.as_data(initial, args, kwargs, **options)
    data.prepared = {name: frozen(value) for name, value in stated.items()}
    taken = [*list(inspect.signature(function).parameters)[: 1 + len(args)], *kwargs]
    by_name = [name for name in arguments_of(role, function, data, taken) if name not in taken]
    return Flat(function, data, list(stated), by_name)


def from_data(function: Callable[..., Any], given: Mapping[str, Any]) -> "Flat":
    return Flat(function, Data(given), list(given), [])


class Flat(FrontEnd):
    def __init__(
        self, function: Callable[..., Any], data: Data, stated: list[str], by_name: list[str]
    ) -> None:
        self.options = options = flat_options.options_in(data)
        self.function, self.data, self.by_name = function, data, by_name
        self.passed = sorted((n for n in stated if n.startswith("arg_")), key=lambda n: int(n[4:]))
        self.passed += [name for name in stated if name.startswith("kwarg_")]
        self.layout = layout = Layout(_parameters(options), {})
        for name in layout.slots.keys() & by_name:
            raise InputError(f"{name!r} names both a parameter and data. Rename one.")
        self._call = self._glued(self._wrapped(), "").python
        self._rows: Callable[[Matrix], Any] = lambda rows: self._call(rows, None, None)
        is_mapped = options.vectorize and self._adapt_to_jax()
        self.options = options = options._replace(vectorize=options.vectorize and not is_mapped)
        example = self._example()
        blobs = Blobs.of(example, options.blobs)
        functions = {"log_density": self._density(example, blobs)}
        observed = {n: d for n, d in observed_in(data).items() if not flat_options.is_option(n)}
        self.program = program = Program(
            layout,
            data,
            functions,
            schedule_of((), layout, data, functions),
            self._initial if options.walkers is not None else None,
            observed=observed,
            blobs=blobs.variables,
            covariance=options.covariance,
        )
        if options.prior_transform:
            self._store_transformed()
        elif jax_model.is_jax(example) and not (options.vectorize or has_extras(example)):
            jax_model.with_gradient({"log_density": self._wrapped()}, program)
        if is_mapped and program.has_gradient:
            self._rows = jax_model.mapped(self._wrapped(), program)
        if options.vectorize or (is_mapped and program.has_gradient):
            program.batched = lambda rows: np.insert(
                blobs.rows(self._rows(rows), len(rows)), 1, 0, axis=1
            )
        check_distinct([variable.name for variable in program.variables])

    @np.errstate(all="ignore")
    def _adapt_to_jax(self) -> bool:
        """Returns whether the function is JAX's and takes one point, so that we can map it."""
        if "jax" not in sys.modules:
            return False
        point = next(self._candidates())
        with contextlib.suppress(Exception):  # it may not take rows
            if not jax_model.is_jax(self._rows(point[None])):
                return False
            jax_model.configure()
            self._rows = jax_model.padded(self._rows)
        with contextlib.suppress(Exception):  # or it may take nothing else
            result = self._call(point, None, None)
            is_one = jax_model.is_jax(result) and not has_extras(result) and not result.ndim
            return is_one and not self.options.prior_transform
        return False

    def _wrapped(self, suffix: str = "") -> Callable[..., Any]:
        """With its arguments by name, as for any model."""
        transform = self.options.prior_transform
        passed = [f"transform({WHOLE})" if transform else WHOLE]
        for name in self.passed:
            if name.startswith("kwarg_") and not name[6:].isidentifier():
                raise InputError(f"{name[6:]!r} in `kwargs` is not the name of an argument.")
            passed.append(f"{name[6:]}={name}" if name.startswith("kwarg_") else name)
        passed += [f"{name}={name}" for name in self.by_name]
        signature = ", ".join([WHOLE, *self.passed, *self.by_name])
        text = f"lambda {signature}: log_prob({', '.join(passed)}){suffix}"
        scope = {"log_prob": self.function, "transform": transform}
        wrapped: Callable[..., Any] = eval(compile(text, "<glue flat>", "eval"), scope)
        return wrapped

    def _glued(self, function: Callable[..., Any], reduce: str) -> UserFunction:
        whole = {WHOLE: "values.copy()"}
        return glue("log_density", function, self.layout, self.data, whole, reduce)

    def _at(self, values: Vector) -> Any:
        if self.options.vectorize:
            return by_row(self._rows(values[None]), 1)[0]
        return self._call(values, None, None)

    def _candidates(self) -> Iterator[Vector]:
        (walkers, _, low, high, is_periodic, *_), rng = self.options, np.random.default_rng(0)
        for turn in itertools.count():
            if walkers is None:
                yield rng.random(low.size)
                continue
            point, spread = walkers[turn % len(walkers)], 0.0
            if turn >= min(len(walkers), 10):
                spread = 10.0 ** (turn % 5 - 4)
            point = point + spread * (1 + np.abs(point)) * rng.standard_normal(point.size)
            point = np.where(is_periodic, low + (point - low) % (high - low), point)
            yield np.clip(point, np.nextafter(low, high), np.nextafter(high, low))

    @np.errstate(all="ignore")
    def _example(self) -> Any:
        """A bare -inf does not show whether there are blobs."""
        for point in itertools.islice(self._candidates(), EXAMPLES):
            try:
                result = self._at(point)
                if np.isfinite(Blobs([], []).row(result)[0]):
                    return result
            except Exception as error:
                is_undefined = isinstance(error, ArithmeticError | ValueError)
                if self.options.walkers is not None or not is_undefined:
                    place = self.layout.describe(point)
                    raise InputError(
                        f"The function raised an exception at {place}:\n{users_traceback(error)}"
                    ) from None
        return (
            [-np.inf, *[0.0] * len(wanted)]
            if isinstance(wanted := self.options.blobs, list)
            else [-np.inf]
        )

    def _density(self, example: Any, blobs: Blobs) -> UserFunction:
        options, is_bare = self.options, not has_extras(example)
        if is_bare or not blobs.variables:
            density = self._glued(self._wrapped("" if is_bare else "[0]"), "single")
        else:
            density = self._glued(self._wrapped(), "")
        if options.vectorize or not is_bare:
            density.python = lambda values, _supplied, _rng: blobs.row(self._at(values))
        if options.vectorize or options.prior_transform:
            density.recipe = None
            density.why_python = (
                "it is vectorised" if options.vectorize else "it has a prior transform"
            )
        return density

    def _initial(self, rng: np.random.Generator) -> dict[str, Any]:
        walkers = self.options.walkers
        assert walkers is not None
        return self.layout.named(walkers[rng.integers(len(walkers))])

    def _transformed(self, unit: Vector) -> dict[str, Array]:
        transform, is_batched = self.options.prior_transform, self.options.vectorize
        assert transform
        point = transform(unit[None].copy() if is_batched else unit.copy())
        named = point if isinstance(point, Mapping) else {"theta": point}
        return {name: numbers(value)[0 if is_batched else ...] for name, value in named.items()}

    def _flattened(self, unit: Vector, *_: Any) -> Vector:
        return np.concatenate([value.ravel() for value in self._transformed(unit).values()])

    @np.errstate(all="ignore")
    def _store_transformed(self) -> None:
        """The chains move in the unit cube, and what the transform makes of it is stored."""
        program, (_, names, low, _, is_periodic, *_) = self.program, self.options
        try:
            shapes = {n: v.shape for n, v in self._transformed(np.full(low.size, 0.5)).items()}
            ends = [self._flattened(np.where(is_periodic, end, 0.5)) for end in (EDGE, 1 - EDGE)]
        except Exception as error:
            raise InputError(f"`prior_transform` failed:\n{users_traceback(error)}") from None
        if (names or is_periodic.any()) and ends[0].size != low.size:
            raise InputError(f"`prior_transform` gives {ends[0].size} values for {low.size} names.")
        is_periodic = is_periodic if is_periodic.any() else np.zeros(ends[0].size, dtype=bool)
        bounds = np.where(is_periodic, np.sort(ends, axis=0), [[-np.inf], [np.inf]])
        at = 0
        for name, shape in (dict.fromkeys(names, ()) or shapes).items():
            variable = Variable(name, shape)
            own = slice(at, at := at + variable.size)
            program.derived.append(
                variable.bounded(bounds[0, own], bounds[1, own], is_periodic[own])
            )
        program.functions["derived"] = UserFunction("derived", self._flattened)
        program.stores_values = False
        program.draw_prior = lambda rng, count: rng.random((count, low.size))

    def on_natural_scale(self) -> "Flat":
        if self.options.prior_transform:
            raise InputError(
                "A MAP needs the prior's density, which `prior_transform` does not give."
            )
        return self

    def simulator(self, new: Any) -> None:
        return None

    def likelihood(self, new: Any) -> None:
        return None


def _parameters(options: FlatOptions) -> dict[str, Parameter]:
    low, high, is_periodic = options.low, options.high, options.is_periodic
    if options.prior_transform or not options.names:
        name = "unit_cube" if options.prior_transform else "theta"
        return {name: Periodic(low, high, low.size, where=is_periodic)}
    each = zip(options.names, low, high, is_periodic, strict=True)
    return {name: Periodic(a, b, where=wraps) for name, a, b, wraps in each}
