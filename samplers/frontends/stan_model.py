"""Stan programs. The chains move Stan's unconstrained values, and Stan derives what is stored."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samplers.arrays import Array, Indices, Matrix, Vector
from samplers.errors import InputError, Rejected, suggestion
from samplers.frontends.bounds import TRIALS, bounds_from
from samplers.frontends.protocol import FrontEnd, PerDraw
from samplers.frontends.stan_library import CompiledStan, StanError, StanModel, translated
from samplers.frontends.stan_source import StanSource
from samplers.model.glue import UserFunction, compile_glue
from samplers.model.layout import Layout
from samplers.model.parameters import Transformed
from samplers.model.program import Program, observed_in
from samplers.model.schedule import schedule_of
from samplers.model.scope import Data
from samplers.model.variable import Variable, split_row
from samplers.native import bridgestan

POINTWISE = "log_lik"  # the name that the loo package has made customary
# The C interface gives only text. These are faults of the program, on which Stan itself stops.
FATAL = re.compile(
    r"(index|element).* (out of (range|bounds)|is outside)|match in size|be the same size"
    r"|stanli supports only"
)
DERIVING = ("transformed parameters", "generated quantities")
NO_CONSTANTS = "Stan leaves out the constants of each `~` statement."


class Stan(FrontEnd):
    def __init__(
        self, stated: StanSource | CompiledStan, data: Data, jacobian: bool = True
    ) -> None:
        self.stated, self.data = stated, data
        blocks: dict[str, str] = {}
        if isinstance(stated, StanSource):
            blocks, stated = stated.blocks(), CompiledStan.of(stated, declared_data(stated, data))
        self.model = model = StanModel(stated)
        if any(blocks.get(name, "").strip() for name in DERIVING):
            model.check_complete(stated)
        if not model.unconstrained_names:
            raise InputError("The Stan program has no parameters, so there is nothing to sample.")
        variables, self.order = _variables(model)
        layout = Layout(self._parameters(variables), {})
        functions = self._functions() if jacobian else self._natural_functions()
        self.program = Program(
            layout,
            data,
            functions,
            schedule_of((), layout, data, functions),
            stores_values=False,
            derived=variables,
            derived_order=self.order,
            observed=observed_in(data),
            missing_constants=NO_CONSTANTS,
        )

    @functools.cached_property
    def _transforms(self) -> StanModel:
        """stanli runs the generated quantities even when asked for less, and they may throw."""
        if isinstance(self.stated, CompiledStan):
            return self.model
        source = self.stated.without("model", "generated quantities")
        return StanModel(CompiledStan.of(source, declared_data(source, self.data)))

    def _parameters(self, variables: list[Variable]) -> dict[str, Transformed]:
        sizes = {name: len(each) for name, each in _by_variable(self.model.unconstrained_names)}
        trials = np.full((len(TRIALS), self.model.transformed), np.nan)
        with contextlib.suppress(StanError):  # a transformed parameter may refuse such a point
            trials[:] = [
                self._transforms.constrain(np.full(sum(sizes.values()), t)) for t in TRIALS
            ]
        parameters, edges = {}, np.cumsum([0, *(variable.size for variable in variables)])
        for variable, start in zip(variables, edges, strict=False):
            if size := sizes.get(variable.name):
                own = trials[:, start : start + size]
                # Coordinates of arrays come in another order than their names.
                is_matched = size == variable.size and (
                    len(variable.shape) < 2 or not np.ptp(own, 1).any()
                )
                bounds = bounds_from(own) if is_matched else (-np.inf, np.inf)
                suffix = "" if np.all(own.T == TRIALS) else "_unconstrained"
                shape = (size,) * bool(variable.shape)
                parameters[variable.name + suffix] = Transformed(
                    shape, np.reshape(bounds, (2, -1)[: 1 + len(shape)])
                )
        return parameters

    def _functions(self) -> dict[str, UserFunction]:
        model, dimension = self.model, len(self.model.unconstrained_names)
        generator = [model.address_of(name) for name in ("rng_construct", "rng_destruct")]

        def native(
            role: str, function: str, count: int, python: Callable[..., Any]
        ) -> UserFunction:
            return UserFunction(
                role,
                python,
                arrays=[model.address, model.address_of(function), count, *generator],
                recipe=lambda: (f"Stan {role}", lambda: compile_glue(getattr(bridgestan, role))),
                engine="Stan",
            )

        with_gradient = self._rejecting(model.log_density)
        return {
            "log_density": native("log_density", "log_density", 1, lambda *a: with_gradient(*a)[0]),
            "gradient": native("gradient", "log_density_gradient", dimension + 1, with_gradient),
            "derived": native("derived", "param_constrain", len(model.names), self._derived),
        }

    def _rejecting(self, function: Callable[[Vector], Vector]) -> Callable[..., Vector]:
        own = self.stated.reject_messages() if isinstance(self.stated, StanSource) else []

        def call(position: Vector, _supplied: Any, _rng: Any) -> Vector:
            try:
                return function(position)
            except StanError as error:
                if FATAL.search(str(error)) and not any(
                    words.strip() in str(error) for words in own
                ):
                    raise
                raise Rejected(str(error)) from None

        return call

    def _derived(self, position: Vector, supplied: Vector, _rng: Any) -> Vector:
        """As in CmdStan, generated quantities that throw are NaN for that draw."""
        try:
            return self.model.constrain(position, int(supplied[0]))
        except StanError:
            missing = np.full(len(self.model.names) - self.model.transformed, np.nan)
            return np.append(self._transforms.constrain(position), missing)

    def _natural_functions(self) -> dict[str, UserFunction]:
        blocks = self.stated.blocks() if isinstance(self.stated, StanSource) else {}
        if re.search(r"_lp\s*\(", blocks.get("transformed parameters", "")):
            raise InputError(
                "A MAP needs the density without Stan's Jacobians, which cannot be told from an "
                "`_lp` function among the transformed parameters. Call it in the model block."
            )

        def log_density(position: Vector) -> Vector:
            if not blocks:
                return self.model.log_density(position, jacobian=False)
            # With no model block, the Jacobians are all that is left of the density.
            return self.model.log_density(position) - self._transforms.log_density(position)

        with_gradient = self._rejecting(log_density)
        own = {"log_density": lambda *a: with_gradient(*a)[0], "gradient": with_gradient}
        functions = {role: UserFunction(role, f, engine="Stan") for role, f in own.items()}
        return self._functions() | functions

    def on_natural_scale(self) -> "Stan":
        return Stan(self.stated, self.data, jacobian=False)

    def simulator(self, new: Any) -> PerDraw | None:
        return self._generated(new, lambda name: name != POINTWISE)

    def likelihood(self, new: Any) -> PerDraw | None:
        return self._generated(new, lambda name: name == POINTWISE)

    def _generated(self, new: Any, is_wanted: Callable[[str], bool]) -> PerDraw | None:
        """The generated quantities, made again from each draw's parameters."""
        if new is not None and isinstance(self.stated, CompiledStan):
            raise InputError("A `StanModel` holds its own data. Pass the Stan file for new data.")
        other = self if new is None else Stan(self.stated, Data(new))
        variables = other.program.variables
        if other.model.names[: other.model.parameters] != self.model.names[: self.model.parameters]:
            raise InputError("On these data the program's parameters don't fit the draws.")
        wanted = [v.name for v in variables if v.generated and is_wanted(v.name)]
        parameters = np.argsort(self.order)[: self.model.parameters]

        def over(rows: Matrix, rng: np.random.Generator) -> dict[str, Array]:
            seeds = rng.integers(2**32, size=(len(rows), 1))
            try:
                positions = map(other._transforms.unconstrain, rows[:, parameters])
                made = np.array(
                    [other._derived(*each, None) for each in zip(positions, seeds, strict=True)]
                )
            except StanError as error:
                raise InputError(f"On these data Stan refuses a draw: {error}") from None
            named = split_row(variables, made[:, other.order])
            return {name: named[name] for name in wanted}

        return over if wanted else None


def declared_data(source: StanSource, data: Data) -> dict[str, Any]:
    """A table has no place for its number of rows, so a missing length is read from a column."""
    translated(source)
    declared, values = list(source.data()), dict[str, Any]()
    for name, is_integer, _ in declared:
        if name in data:
            values[name] = _numbers(name, data[name], is_integer)
        elif sized := next((d.name for d in declared if d.length == name and d.name in data), None):
            values[name] = len(np.atleast_1d(data[sized]))
        else:
            advice = suggestion(name, data) if len(data) else "Pass the data with --data."
            raise InputError(f"The Stan program declares {name!r}, which the data lack. {advice}")
    return values


def _numbers(name: str, value: Any, is_integer: bool) -> Array:
    try:
        numbers = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"Stan takes only numbers, and {name!r} is {value!r:.60}.") from None
    is_whole = is_integer and np.isfinite(numbers).all() and np.all(numbers % 1 == 0)
    return numbers.astype(np.int64) if is_whole else numbers


def _by_variable(names: list[str]) -> Iterator[tuple[str, list[str]]]:
    grouped = itertools.groupby(names, lambda name: name.partition(".")[0])
    return ((name, list(elements)) for name, elements in grouped)


def _variables(model: StanModel) -> tuple[list[Variable], Indices]:
    """Also where each of our columns is among Stan's, whose first index runs fastest."""
    variables, order = list[Variable](), list[int]()
    for name, elements in _by_variable(model.names):
        extents, start = elements[-1].split(".")[1:], len(order)
        is_regular = all(map(str.isdigit, extents))  # a tuple or a complex number is not
        shape = tuple(map(int, extents)) if is_regular else (len(elements),)
        places = np.arange(start, start + len(elements)).reshape(shape, order="F")
        order += places.ravel().tolist()
        is_derived, is_generated = start >= model.parameters, start >= model.transformed
        variables.append(Variable(name, shape, derived=is_derived, generated=is_generated))
    return variables, np.array(order)
