"""The options that bear on adaptation, and whether a model admits them."""

from typing import NamedTuple

from samplers.adaptation.families import FAMILIES, MOST_DENSE
from samplers.errors import InputError, suggestion
from samplers.model.program import Program
from samplers.model.schedule import Automatic

SAMPLERS = ("auto", *FAMILIES, "tempering")
HOW_TO_GET_A_GRADIENT = "Define `gradient`, write the density in jax.numpy, or use a PyMC model."


class Settings(NamedTuple):
    seed: int
    sampler: str = "auto"
    ess: float = 400
    warmup: int | None = None
    thin: int | None = None
    groups: int | None = None  # of chains that share a start, for nested R-hat
    explore: str = "auto"


def check_sampler(program: Program, sampler: str) -> None:
    if cause := unfit(program, sampler):
        raise InputError(cause)


def unfit(program: Program, sampler: str) -> str:
    """Why the sampler cannot run this model; empty if it can."""
    if sampler not in SAMPLERS:
        return f"There is no sampler {sampler!r}. {suggestion(sampler, SAMPLERS)}"
    blocks = program.schedule.blocks
    if sampler in FAMILIES and not any(isinstance(block, Automatic) for block in blocks):
        return f"The model's `moves` leave no parameter for the sampler {sampler!r}."
    for name in (sampler, *(block.sampler for block in blocks)):
        if name in FAMILIES and FAMILIES[name].uses_gradient and not program.has_gradient:
            return f"The sampler {name!r} needs a gradient. {HOW_TO_GET_A_GRADIENT}"
    if sampler == "tempering" and not (program.is_split or program.layout.is_continuous):
        return "Tempering a model with Integers needs `log_prior` and `log_likelihood`."
    return ""


def is_searchable(program: Program) -> bool:
    layout = program.layout
    return not layout.counts and layout.dimension <= MOST_DENSE and bool(layout.continuous)
