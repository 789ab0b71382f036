"""The compiled steps for the moves that need no tuning."""

from typing import Any

from samplers.kernels import discrete, jumps, user_moves
from samplers.kernels.density import Density
from samplers.kernels.stage import Step
from samplers.model.moves import BirthDeath, Enumerate, Gibbs, Jump, Metropolis, SplitMerge
from samplers.model.schedule import Planned, components_of
from samplers.native import Entry, Struct


def step_of(kernel: Entry, settings: Struct, **options: Any) -> Step:
    step = Step(kernel=kernel.address, settings=settings.address, **options)
    step.keep(settings)
    return step


def fixed_step(density: Density, planned: Planned) -> Step:
    (label, move), layout = planned, density.program.layout
    spans = [layout.span(name) for name in move.updates]
    own = {
        role.removeprefix(f"{label} "): routine
        for role, routine in density.routines.items()
        if role.startswith(f"{label} ")
    }
    if isinstance(move, Gibbs | Metropolis | Jump):
        forward = own.get("draw") or own.get("propose") or own["forward"]
        update = user_moves.Update(
            spans=spans, forward=forward, backward=own.get("backward", forward)
        )
        if isinstance(move, Gibbs):
            return step_of(user_moves.gibbs, update, needs_density=False)
        return step_of(user_moves.hastings, update)
    if isinstance(move, BirthDeath | SplitMerge):
        components = jumps.Components(
            count=spans[0],
            spans=[layout.span(name) for name in components_of(layout, move.updates[0])],
            exchangeable=getattr(move, "exchangeable", True),
            draw=own["draw"],
            log_q=own["log_q"],
        )
        if isinstance(move, BirthDeath):
            return step_of(jumps.birth_death, components)
        splits = jumps.Splits(
            components=components,
            split=own["split"],
            merge=own["merge"],
            log_jacobian=own["log_jacobian"],
        )
        return step_of(jumps.split_merge, splits)
    exact = isinstance(move, Enumerate)
    return step_of(discrete.enumeration if exact else discrete.integer_walk, spans[0])
