"""emcee's `log_prob(theta, *args, **kwargs)`. Its start and its arguments travel as data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from samplers.errors import InputError
from samplers.frontends.plain import Plain
from samplers.model.definition import Model
from samplers.model.parameters import Real
from samplers.model.program import bind
from samplers.model.scope import Data, call_by_name

INITIAL = "initial_theta"


def as_data(initial: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    data = {f"arg_{number}": value for number, value in enumerate(args)}
    data |= {f"kwarg_{name}": value for name, value in kwargs.items()}
    if initial is None:
        return data
    try:
        walkers = np.atleast_2d(np.asarray(initial, dtype=float))
    except (TypeError, ValueError):
        walkers = np.zeros(0)
    if walkers.ndim != 2 or not walkers.size or not np.isfinite(walkers).all():
        raise InputError("`initial` must be one point, or one row of finite numbers a walker.")
    return {**data, INITIAL: walkers}


def is_given(data: Any) -> bool:
    """Whether these data are a flat function's, which reach it as the objects that they are."""
    return isinstance(data, Mapping) and INITIAL in data


def front_end_of(log_prob: Callable[..., Any], given: Mapping[str, Any]) -> Plain:
    positional = sorted((n for n in given if n.startswith("arg_")), key=lambda n: int(n[4:]))
    keywords = [name for name in given if name.startswith("kwarg_")]
    signature = ", ".join(["theta", *positional, *keywords])
    passed = ", ".join(["theta", *positional, *(f"{name[6:]}={name}" for name in keywords)])
    if wrong := next((name[6:] for name in keywords if not name[6:].isidentifier()), None):
        raise InputError(f"{wrong!r} in `kwargs` is not the name of an argument.")

    def wrapped(suffix: str) -> Any:
        text = compile(f"lambda {signature}: log_prob({passed}){suffix}", "<glue flat>", "eval")
        return eval(text, {"log_prob": log_prob})

    def initial(rng: np.random.Generator, initial_theta: Any) -> dict[str, Any]:
        return {"theta": initial_theta[rng.integers(len(initial_theta))]}

    first = given[INITIAL][0]
    result = call_by_name("log_prob", wrapped(""), Data(given), theta=first.copy())
    has_blobs = isinstance(result, tuple | list)
    model = Model(
        parameters={"theta": Real(shape=first.size)},
        log_density=wrapped("[0]" if has_blobs else ""),
        initial=initial,
    )
    program = bind(model, given)
    del program.observed[INITIAL]
    return Plain(model, program)
