"""A model's `moves`, checked and completed, so that every parameter is updated by something."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samplers.errors import InputError, suggestion
from samplers.model.glue import UserFunction, glue
from samplers.model.layout import Layout
from samplers.model.moves import (
    BirthDeath,
    Block,
    Enumerate,
    Gibbs,
    Jump,
    Move,
    RandomScan,
    Slice,
    SplitMerge,
)
from samplers.model.scope import Data

ENUMERATED_RANGE = 8  # beyond this, one exact draw costs more than the walk's several steps


class IntegerWalk(Move):
    """The default for an Integer with a wide range."""


class Automatic(Block):
    """The continuous parameters that no move updates. `--sampler` chooses their kernel."""

    sampler = "auto"


class Planned(NamedTuple):
    label: str  # unique in the schedule; a move's functions have the role "label function"
    move: Move


class Schedule(NamedTuple):
    stages: list[list[Planned]]  # run in order; each picks one of its moves
    hot_stages: list[list[Planned]]  # the same with no Gibbs draw, for tempered densities

    @property
    def moves(self) -> list[Planned]:
        return [planned for stage in self.stages for planned in stage]

    @property
    def blocks(self) -> list[Block]:
        return [planned.move for planned in self.moves if isinstance(planned.move, Block)]

    def without_jumps(self) -> list[list[Planned]]:
        """For the first window. Components that have not been fitted yet would all die, and the
        chains' meeting at a low count would pass for evidence."""
        jumps = BirthDeath | SplitMerge
        stages = [[p for p in stage if not isinstance(p.move, jumps)] for stage in self.stages]
        return [stage for stage in stages if stage] or self.stages


def components_of(layout: Layout, count: str) -> list[str]:
    return [name for name, slot in layout.slots.items() if slot.variable.count == count]


def schedule_of(
    moves: Sequence[Any], layout: Layout, data: Data, functions: dict[str, UserFunction]
) -> Schedule:
    """Adds the moves' own functions to `functions`."""
    stages: list[list[Planned]] = []
    labels: list[str] = []
    for item in moves:
        stages.append([])
        for move in item.moves if isinstance(item, RandomScan) else [item]:
            _check(move, layout)
            repeats = labels.count(move.label)
            labels.append(move.label)
            planned = Planned(f"{move.label} {repeats + 1}" if repeats else move.label, move)
            _glue_functions(planned, layout, data, functions)
            stages[-1].append(planned)
    without_gibbs = [[p for p in stage if not isinstance(p.move, Gibbs)] for stage in stages]
    return Schedule(_completed(stages, layout), _completed(without_gibbs, layout))


def _completed(stages: list[list[Planned]], layout: Layout) -> list[list[Planned]]:
    updated: set[str] = set()
    for _, move in (planned for stage in stages for planned in stage):
        counts = layout.counts & set(move.updates)
        updated |= counts if counts and isinstance(move, Jump) else set(move.updates)
    left = [name for name in layout.slots if name not in updated]
    if name := min(layout.counts.intersection(left), default=None):
        raise InputError(
            f"{name!r} is a length, and no move changes it. Add a BirthDeath, SplitMerge or Jump."
        )
    return [stage for stage in stages if stage] + default_stages(layout, left)


def default_stages(layout: Layout, names: Sequence[str]) -> list[list[Planned]]:
    """Our own moves for these parameters. A length has none."""
    defaults: list[Move] = []
    fixed, varying = list[str](), list[str]()
    for name in (name for name in names if name not in layout.counts):
        slot = layout.slots[name]
        if slot.variable.integer:
            narrow = np.max(slot.high - slot.low) < ENUMERATED_RANGE
            defaults.append(Enumerate(name) if narrow else IntegerWalk(name))
        elif slot.coordinates.size:
            (varying if slot.variable.count else fixed).append(name)
    if fixed:
        defaults.append(Automatic(fixed))
    if varying:
        defaults.append(Slice(varying))
    return [[Planned(move.label, move)] for move in defaults]


def _check(move: Any, layout: Layout) -> None:
    if not isinstance(move, Move):
        raise InputError(f"`moves` holds {move!r:.60}, which is not a move.")
    for name in move.updates:
        if name not in layout.slots:
            raise InputError(f"{move.label} names no parameter. {suggestion(name, layout.slots)}")
        variable = layout.slots[name].variable
        if isinstance(move, BirthDeath | SplitMerge):
            if name not in layout.counts or len(move.updates) > 1:
                raise InputError(f"{move.label} needs one Integer that is another's `shape`.")
        elif name in layout.counts:
            components = components_of(layout, name)
            later = move.updates[move.updates.index(name) :]
            if isinstance(move, Block | Enumerate) or not set(components) <= set(later):
                raise InputError(
                    f"{move.label} changes the length {name!r}, so it must be a move of your own "
                    f"that names {', '.join(components)} after it."
                )
        elif isinstance(move, Enumerate) and not (variable.integer and len(move.updates) == 1):
            raise InputError(f"{move.label} needs one Integer parameter.")
        elif isinstance(move, Block) and variable.integer:
            raise InputError(f"{move.label} cannot move the Integer {name!r}.")
        elif isinstance(move, Block) and variable.count and not isinstance(move, Slice):
            raise InputError(f"{name!r} varies in length; of the built-in kernels use Slice.")


def _group(start: int, size: int) -> str:
    items = [f"supplied[{start + i}]" for i in range(size)]
    return items[0] if size == 1 else f"({', '.join(items)})"


def _glue_functions(
    planned: Planned, layout: Layout, data: Data, functions: dict[str, UserFunction]
) -> None:
    label, move = planned
    size = len(components_of(layout, move.updates[0]))
    supplied: dict[str, dict[str, str]] = {}
    if isinstance(move, BirthDeath):
        supplied["log_q"] = {"new": _group(0, size)}
    if isinstance(move, SplitMerge):
        component = {"component": _group(0, size)}
        u = _group(size, size)  # one component and u make two, so u is the size of one
        supplied = dict.fromkeys(("log_q", "split", "log_jacobian"), component | {"u": u})
        supplied |= {"draw": component}
        supplied |= {"merge": {"first": _group(0, size), "second": _group(size, size)}}
    for name, function in vars(move).items():
        if name not in ("names", "exchangeable"):
            if not callable(function):
                raise InputError(f"`{name}` of {label} must be a function.")
            role = f"{label} {name}"
            functions[role] = glue(role, function, layout, data, supplied.get(name))
