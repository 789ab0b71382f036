"""What a chain gives, and where its random numbers come from."""

import msgspec
import numpy as np

from samplers.arrays import Array, Matrix

Rows = dict[str, Matrix]
"""Named groups of columns. A chain gives rows by columns; the coordinator stacks the chains."""


class Snapshot(msgspec.Struct, frozen=True):
    """All that a chain needs to go on, as plain arrays."""

    rows: int
    generator: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    points: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))
    positions: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))
    adaptation: dict[str, tuple[float, int, float]] = {}
    counters: list[int] = []
    log_weight: float = 0.0
    proposal_generator: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    known: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 0)))  # see `Target`


def joined(parts: list[Rows], axis: int = 0) -> Rows:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def generator_for(seed: int, *key: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def proposal_generator(seed: int, chain: int, phase: int) -> np.random.Generator:
    """The stream of a chain's independent proposals."""
    return generator_for(seed, chain, phase, 0, 0)


def words_of(rng: np.random.Generator) -> Array:
    state = rng.bit_generator.state
    words = [*divmod(state["state"]["state"], 2**64), state["has_uint32"], state["uinteger"]]
    return np.array(words, dtype=np.uint64)


def restore(rng: np.random.Generator, words: Array) -> None:
    """With no words, it stays at its start."""
    if words.size:
        state, (high, low, has_half, half) = rng.bit_generator.state, words.tolist()
        state["state"]["state"] = high * 2**64 + low
        rng.bit_generator.state = {**state, "has_uint32": has_half, "uinteger": half}
