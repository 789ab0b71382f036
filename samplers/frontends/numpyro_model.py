"""NumPyro's model functions, compiled by JAX in float64.

The chains move NumPyro's unconstrained values, and any discrete sites as Integers.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions, handlers, primitives
from numpyro.infer import init_to_uniform, util

from samplers.arrays import Array, Matrix
from samplers.errors import InputError, suggestion, users_traceback
from samplers.frontends import jax_model, numpyro_sites
from samplers.frontends.bounds import TRIALS, bounds_from
from samplers.frontends.numpyro_sites import Site, stored_name
from samplers.frontends.protocol import FrontEnd, PerDraw
from samplers.model.glue import UserFunction
from samplers.model.layout import Layout
from samplers.model.parameters import Integer, Parameter, Transformed
from samplers.model.program import Program
from samplers.model.schedule import schedule_of
from samplers.model.scope import Data, Unusable, arguments_of
from samplers.model.variable import Datum, split_row

Bound = Callable[[], Any]  # a model with its arguments


def front_end_of(function: Callable[..., Any], data: Data) -> "NumPyro | None":
    """None if the function has no sample site, and so is not NumPyro's."""
    jax_model.configure()
    inner = function
    while isinstance(inner, primitives.Messenger):  # a handler hides the arguments of its model
        inner = inner.fn
    names = arguments_of("model", inner, data, ())
    model = functools.partial(function, **{name: data[name] for name in names})
    sites = _example(model)
    if not numpyro_sites.samples(sites):
        return None
    _check_observations(inner, names, sites, data)
    return NumPyro(function, model, sites, data)


def _check_observations(
    function: Callable[..., Any], given: list[str], sites: dict[str, Site], data: Data
) -> None:
    """With `y=None`, data under another name would leave the prior to pass for the posterior."""
    arguments = inspect.signature(function).parameters
    absent = [
        name for name, each in arguments.items() if each.default is None and name not in given
    ]
    unused = [name for name in data if name.casefold() not in map(str.casefold, given)]
    for name in absent if unused else ():
        if not numpyro_sites.observed(sites) or name in numpyro_sites.latent(sites):
            raise InputError(
                f"`model` takes {name!r}, which the data lack, so nothing is observed there. "
                + suggestion(name, unused)
            )


def _example(model: Bound) -> dict[str, Site]:
    started = handlers.substitute(handlers.seed(model, 0), substitute_fn=init_to_uniform)
    try:
        return dict(handlers.trace(started).get_trace())
    except Exception as error:
        raise InputError(f"`model` raised an exception:\n{users_traceback(error)}") from None


class NumPyro(FrontEnd):
    def __init__(
        self,
        function: Callable[..., Any],
        model: Bound,
        sites: dict[str, Site],
        data: Data,
        jacobian: bool = True,
    ) -> None:
        self.function, self.model, self.sites, self.jacobian = function, model, sites, jacobian
        self.latent = numpyro_sites.latent(sites)
        self.discrete = [name for name in self.latent if sites[name]["fn"].support.is_discrete]
        self.stored = [*self.latent, *(n for n, s in sites.items() if s["type"] == "deterministic")]
        try:
            named = self._parameters()
            self.slots = dict(zip(self.latent, named, strict=True))
            self.layout = Layout(named, {})
            functions = self._functions()
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, AssertionError) as error:
            raise InputError(f"JAX cannot trace the model:\n{users_traceback(error)}") from None
        seen = numpyro_sites.observed(sites)
        self.program = Program(
            self.layout,
            data,
            functions,
            schedule_of((), self.layout, data, functions),
            stores_values=False,
            derived=[numpyro_sites.variable(sites, name) for name in self.stored],
            observed={
                stored_name(n): Datum(
                    numpyro_sites.variable(sites, n), np.asarray(sites[n]["value"])
                )
                for n in seen
            },
        )

    def _parameters(self) -> dict[str, Parameter]:
        shapes = {
            name: distributions.biject_to(site["fn"].support).inverse_shape(np.shape(site["value"]))
            for name, site in self.sites.items()
            if name in self.latent and name not in self.discrete
        }
        whole = {name: self.sites[name]["value"] for name in self.discrete}
        trials = [
            self._natural({n: jnp.full(s, t) for n, s in shapes.items()}, whole) for t in TRIALS
        ]
        parameters: dict[str, Parameter] = {}
        for name in self.latent:
            if name in self.discrete:
                parameters[stored_name(name)] = self._integer(name)
                continue
            values = np.array([trial[name] for trial in trials])
            bounds = bounds_from(values) if values.shape[1:] == shapes[name] else (-np.inf, np.inf)
            suffix = "" if np.all(values.T == TRIALS) else "_unconstrained"
            parameters[stored_name(name) + suffix] = Transformed(shapes[name], bounds)
        return parameters

    def _integer(self, name: str) -> Integer:
        """With the bounds that hold whatever the other sites are; the density enforces the rest."""
        found: list[Any] = []

        def note_bounds(values: Mapping[str, Any]) -> None:
            support = _trace(self.model, values)[name]["fn"].support
            found.extend(numpyro_sites.fixed_range(support))

        jax.eval_shape(note_bounds, {n: self.sites[n]["value"] for n in self.latent})
        return Integer(found[0], found[1], np.shape(self.sites[name]["value"]))

    def _split(self, values: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The unconstrained values of the continuous sites, and the values of the discrete."""
        slots = {name: self.layout.slots[slot] for name, slot in self.slots.items()}
        named = {name: values[s.values].reshape(s.variable.shape) for name, s in slots.items()}
        return named, {name: named.pop(name).astype(int) for name in self.discrete}

    def _natural(self, free: Mapping[str, Any], whole: Mapping[str, Any]) -> dict[str, Any]:
        model = handlers.substitute(self.model, whole)
        return {**util.constrain_fn(model, (), {}, free, return_deterministic=True), **whole}

    def _log_density(self, values: Any) -> Any:
        free, whole = self._split(values)
        if self.jacobian:
            model = handlers.substitute(self.model, whole)
            total = -util.potential_energy(model, (), {}, free)
        else:
            total = util.log_density(self.model, (), {}, self._latent_values(free, whole))[0]
        sites = _trace(self.model, self._latent_values(free, whole)) if whole else {}
        for name, value in whole.items():
            total = jnp.where(jnp.all(sites[name]["fn"].support(value)), total, -jnp.inf)
        return total

    def _latent_values(self, free: Mapping[str, Any], whole: Mapping[str, Any]) -> dict[str, Any]:
        natural = self._natural(free, whole)
        return {name: natural[name] for name in self.latent}

    def _functions(self) -> dict[str, UserFunction]:
        def derived(values: Any) -> Any:
            natural = self._natural(*self._split(values))
            return jnp.concatenate([jnp.ravel(natural[name]).astype(float) for name in self.stored])

        density, example = self._log_density, np.zeros(self.layout.size)
        traced = {"log_density": density, "derived": derived}
        if len(self.discrete) < len(self.latent):
            traced["gradient"] = jax_model.gradient_of(density, self.layout)
        return {
            role: UserFunction(
                role,
                jax_model.on_values(function, derived if role == "derived" else density, example),
                engine="JAX",
            )
            for role, function in traced.items()
        }

    def on_natural_scale(self) -> "NumPyro":
        return NumPyro(self.function, self.model, self.sites, self.program.data, jacobian=False)

    def simulator(self, new: Any) -> PerDraw | None:
        model, names = self._on(new), numpyro_sites.observed(self.sites)

        def simulate(values: Mapping[str, Any], key: Any) -> dict[str, Any]:
            sites = _trace(handlers.seed(numpyro_sites.Unobserved(model), key), values)
            return {name: sites[name]["value"] for name in names}

        return self._per_draw(simulate) if names else None

    def likelihood(self, new: Any) -> PerDraw | None:
        model, names = self._on(new), numpyro_sites.observed(self.sites)
        if not names or set(names) - set(numpyro_sites.observed(_example(model))):
            return None  # only the predictors were given

        def score(values: Mapping[str, Any], _key: Any) -> dict[str, Any]:
            sites = _trace(model, values)
            return {name: sites[name]["fn"].log_prob(sites[name]["value"]) for name in names}

        return self._per_draw(score)

    def _on(self, new: Any) -> Bound:
        """An argument that the new data lack is None, as observations are for `Predictive`."""
        if new is None:
            return self.model
        given = {
            n: None if isinstance(new[n], Unusable) else Data(new)[n]
            for n in self.program.data.used
        }
        model = functools.partial(self.function, **given)
        sites = _example(model)
        for name in self.latent:
            if np.shape(sites[name]["value"]) != np.shape(self.sites[name]["value"]):
                raise InputError(f"On these data the site {name!r} doesn't fit its draws.")
        return model

    def _per_draw(self, function: Callable[..., dict[str, Any]]) -> PerDraw:
        mapped = jax.jit(lambda values, keys: jax.lax.map(lambda x: function(*x), (values, keys)))

        def over(rows: Matrix, rng: np.random.Generator) -> dict[str, Array]:
            named = split_row(self.program.variables, rows)
            keys = jax.random.split(jax.random.key(rng.integers(2**62)), len(rows))
            results = mapped({name: named[stored_name(name)] for name in self.latent}, keys)
            return {stored_name(name): np.asarray(value) for name, value in results.items()}

        return over


def _trace(model: Bound, values: Mapping[str, Any]) -> dict[str, Site]:
    return dict(handlers.trace(handlers.substitute(model, values)).get_trace())
