"""The sites of a NumPyro model: which are sampled or observed, and how they are stored."""

from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from numpyro import distributions, primitives
from numpyro.distributions import constraints

from samplers.errors import InputError
from samplers.model.parameters import UNBOUNDED
from samplers.model.variable import Variable

Site = dict[str, Any]
POINT_MASSES = ("Delta", "Censored", "ZeroInflated", "Hurdle")  # in the names of distributions


def stored_name(name: str) -> str:
    """A scope's slash would be a folder in the store."""
    return name.replace("/", ".")


def samples(sites: Mapping[str, Site]) -> dict[str, Site]:
    return {name: site for name, site in sites.items() if site["type"] == "sample"}


def observed(sites: Mapping[str, Site]) -> list[str]:
    return [name for name, site in samples(sites).items() if _is_observation(site)]


def _is_observation(site: Site) -> bool:
    """A `factor` is observed too, and holds no data."""
    is_factor = any(isinstance(part, distributions.Unit) for part in _parts(site["fn"]))
    return bool(site["is_observed"]) and not is_factor


def _parts(distribution: Any) -> Iterator[Any]:
    yield distribution
    inner = [getattr(distribution, name, None) for name in ("base_dist", "_component_distribution")]
    for part in [*inner, *getattr(distribution, "_component_distributions", ())]:
        if isinstance(part, distributions.Distribution):
            yield from _parts(part)


def latent(sites: Mapping[str, Site]) -> list[str]:
    """Refuses what MCMC would get wrong."""
    for name, site in sites.items():
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise InputError(
                f"The plate {name!r} takes a random subsample, and MCMC needs a fixed density. "
                "Leave out `subsample_size`."
            )
    free = {name: site["fn"] for name, site in samples(sites).items() if not site["is_observed"]}
    for name, distribution in free.items():
        kinds = [type(part).__name__ for part in _parts(distribution)]
        if distribution.support.is_discrete:
            if _element_wise(distribution.support).event_dim:
                raise InputError(
                    f"{name!r} is a discrete vector with a joint constraint. Sum it out."
                )
        elif any(word in kind for kind in kinds for word in POINT_MASSES):
            raise InputError(
                f"{name!r} is continuous with point masses, and no sampler of a density lands on a "
                "point. Make it a `deterministic` of other sites."
            )
    if not free:
        raise InputError("The NumPyro model has no latent sites.")
    return list(free)


def _element_wise(support: Any) -> Any:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support


def fixed_range(support: Any) -> Iterator[Any]:
    """While the other sites are traced. A bound that is traced with them counts as none."""
    support = _element_wise(support)
    is_boolean = isinstance(support, type(constraints.boolean))
    for name, absent, truth in (("lower_bound", -UNBOUNDED, 0), ("upper_bound", UNBOUNDED, 1)):
        bound = getattr(support, name, truth if is_boolean else absent)
        yield absent if isinstance(bound, jax.core.Tracer) else np.asarray(bound)


def variable(sites: Mapping[str, Site], name: str) -> Variable:
    """Plates name its dimensions."""
    site = sites[name]
    value, is_sampled = np.asarray(site["value"]), site["type"] == "sample"
    batch = value.ndim - (site["fn"].event_dim if is_sampled else 0)
    dims = list(Variable(stored_name(name), value.shape).dimensions)
    for plate in site.get("cond_indep_stack", ()):
        fits = batch + plate.dim >= 0 and value.shape[batch + plate.dim] == plate.size
        if fits and sites.get(plate.name, {"type": "plate"})["type"] == "plate":
            dims[batch + plate.dim] = stored_name(plate.name)
    is_whole = value.dtype.kind in "iub"
    return Variable(
        stored_name(name), value.shape, tuple(dims), integer=is_whole, derived=not is_sampled
    )


class Unobserved(primitives.Messenger):  # type: ignore[misc]
    """Draws each observation afresh, in the shape of the data."""

    def process_message(self, message: Site) -> None:
        if message["type"] == "sample" and _is_observation(message):
            distribution, shape = message["fn"], np.shape(message["value"])
            batch = shape[: len(shape) - distribution.event_dim]
            message["fn"] = distribution.expand(
                np.broadcast_shapes(batch, distribution.batch_shape)
            )
            message["value"], message["is_observed"] = None, False
