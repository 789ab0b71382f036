"""The values that each of a PyMC model's variables can take, and the models that we cannot run."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob import transforms
from pytensor.graph import ancestors
from pytensor.tensor.random.type import RandomType

from samplers.errors import InputError
from samplers.model.parameters import UNBOUNDED, Integer, Interval, Parameter, Transformed

POINT_MASSES = ("Censored", "DiracDelta", "Hurdle", "Clip", "Maximum", "Minimum")  # operations


def parameter_of(model: Any, rv: Any, start: Any) -> Parameter:
    if start.dtype.kind == "f":
        if _has_point_masses(model, rv):
            raise InputError(
                f"{rv.name!r} has both a density and point masses, as a censored or hurdle "
                "distribution has, and no sampler of a density lands on a point. Make it a "
                "Deterministic of a continuous variable, with a Bernoulli for a hurdle."
            )
        transform = model.rvs_to_transforms[rv]
        if isinstance(transform, transforms.CircularTransform):
            return Interval(start - np.pi, start + np.pi, start.shape)  # any one turn will do
        is_simplex = isinstance(transform, transforms.SimplexTransform)
        return Transformed(start.shape, _bounds(model, rv, transform), is_simplex)
    if start.ndim and getattr(rv.owner.op, "ndim_supp", 0):
        raise InputError(
            f"{rv.name!r} is a discrete vector with a joint constraint. Marginalise it."
        )
    return Integer(*_range(model, rv), start.shape)


def _has_point_masses(model: Any, rv: Any) -> bool:
    """In itself or in its components; other variables of the model answer for themselves."""
    others = [other for other in model.basic_RVs if other is not rv]
    operations = [v.owner.op for v in ancestors([rv], others) if v.owner and v not in others]
    if "Custom" in type(rv.owner.op).__name__:
        inner = [
            v.owner.op for v in ancestors(getattr(rv.owner.op, "inner_outputs", [])) if v.owner
        ]
        last = (v.owner.op for v in getattr(rv.owner.op, "inner_outputs", []) if v.owner)
        operations += [*inner, *(getattr(op, "scalar_op", op) for op in last)]
    return any(kind in type(op).__name__ for op in operations for kind in POINT_MASSES)


def _known(model: Any, expression: Any) -> Any:
    """Its value, with observed variables at their data. None if it depends on a free one."""
    [given] = model.replace_rvs_by_values([pytensor.tensor.as_tensor(expression)])
    if set(ancestors([given])) & set(model.value_vars) or _is_random(given):
        return None
    return pytensor.function([], given, mode="FAST_COMPILE")()


def _bounds(model: Any, rv: Any, transform: Any) -> tuple[Any, Any]:
    if isinstance(transform, transforms.LogTransform):
        return 0.0, np.inf
    if isinstance(transform, transforms.LogOddsTransform):
        return 0.0, 1.0
    if not isinstance(transform, transforms.IntervalTransform):
        return -np.inf, np.inf
    stated = transform.args_fn(*rv.owner.inputs)
    low, high = (
        absent if bound is None else _known(model, bound)
        for bound, absent in zip(stated, (-np.inf, np.inf), strict=True)
    )
    if low is None or high is None:  # a bound that moves is taken to be of the size of the gap
        return (1.0, np.inf) if any(bound is None for bound in stated) else (1.0, 2.0)
    return low, high


def _range(model: Any, rv: Any) -> tuple[Any, Any]:
    kind, low, high = getattr(rv.owner.op, "name", None), None, None
    arguments = rv.owner.op.dist_params(rv.owner) if hasattr(rv.owner.op, "dist_params") else []
    if kind == "bernoulli":
        low, high = 0, 1
    elif kind == "categorical":
        low, high = 0, pm.draw(arguments[0].shape[-1], mode="FAST_COMPILE", random_seed=0) - 1
    elif kind == "discrete_uniform":
        low, high = (_known(model, argument) for argument in arguments)
    elif kind == "binomial":
        low, high = 0, _known(model, arguments[0])
    return -UNBOUNDED if low is None else low, UNBOUNDED if high is None else high


def _is_random(expression: Any) -> bool:
    return any(isinstance(each.type, RandomType) for each in ancestors([expression]))


def check_deterministic(model: Any, density: Any, stored: dict[str, Any]) -> None:
    """`stored` maps the names of the model's variables to their expressions in its values."""
    for name, expression in stored.items():
        if _is_random(expression):
            raise InputError(
                f"{name!r} draws random numbers, as `.dist()` or `pm.Minibatch` does, so "
                "it is no function of the parameters. Make it a variable of the model, or draw it "
                "afterwards with `pm.sample_posterior_predictive`."
            )
    if not _is_random(density):
        return
    if names := [rv.name for rv in model.basic_RVs if "Simulator" in type(rv.owner.op).__name__]:
        raise InputError(
            f"{names[0]!r} is a `pm.Simulator`, whose likelihood is simulated and so differs from "
            "call to call. MCMC needs a fixed density: use `pm.sample_smc`."
        )
    raise InputError(
        "The model's density draws random numbers, as `pm.Minibatch` or a `.dist()` does. MCMC "
        "needs a fixed density: give it all the data, and make each random quantity a variable."
    )
