"""The moves that a model file may list. Their functions take arguments by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

Function = Callable[..., Any]
Names = str | Sequence[str]


@dataclass(frozen=True)
class Move:
    names: Names

    @property
    def updates(self) -> tuple[str, ...]:
        return (self.names,) if isinstance(self.names, str) else tuple(self.names)

    @property
    def label(self) -> str:
        return f"{type(self).__name__}({', '.join(self.updates)})"


@dataclass(frozen=True)
class Gibbs(Move):
    """`draw` samples the full conditional: a value, or a tuple in the order of names."""

    draw: Function


@dataclass(frozen=True)
class Metropolis(Move):
    """`propose` returns the new value and log q(old | new) - log q(new | old)."""

    propose: Function


@dataclass(frozen=True)
class Enumerate(Move):
    """An exact draw over an Integer's range, one element at a time."""


@dataclass(frozen=True)
class BirthDeath(Move):
    """Add or remove a component. `draw` returns one and `log_q(new, ...)` is its log-density.

    Exchangeable components are born and die anywhere; nested ones only at the end.
    """

    draw: Function
    log_q: Function
    exchangeable: bool = False


@dataclass(frozen=True)
class SplitMerge(Move):
    """Split one exchangeable component in two with `u = draw()`, or merge two."""

    draw: Function
    log_q: Function
    split: Function
    merge: Function
    log_jacobian: Function


@dataclass(frozen=True)
class Jump(Move):
    """Green's move. Each function returns (new values, log of proposal ratio times Jacobian)."""

    forward: Function
    backward: Function


OWN_MOVES = Gibbs | Metropolis | Jump | BirthDeath | SplitMerge  # made of a user's functions


@dataclass(frozen=True)
class Block(Move):
    """A built-in kernel, tuned in warm-up, on these continuous parameters."""

    sampler: ClassVar[str]


class AdaptiveMetropolis(Block):
    sampler = "metropolis"


class Slice(Block):
    sampler = "slice"


class NUTS(Block):
    sampler = "nuts"


class HMC(Block):
    sampler = "hmc"


class RandomScan:
    """One of these moves, chosen uniformly, at each step."""

    def __init__(self, *moves: Move) -> None:
        self.moves = moves
