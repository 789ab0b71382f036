"""Which columns of a table of draws number its chains and its draws.

A name only makes a column a candidate. Its values decide, since a parameter may have any name.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from runner.inputs.table import plain_name
from samplers.arrays import Array, Indices

OWNERS = {"chain", "walker"}
COUNTERS = {"draw", "iteration", "iter", "step", "sample", "index", "unnamed_0"}
SHORTEST_RUN = 10  # rows; a discrete parameter may count a few steps by chance


class Arrangement(NamedTuple):
    rows: Indices  # chain by draw
    indexes: list[str]
    notes: list[str]


def arrangement(columns: Mapping[str, Array], texts: Collection[str]) -> Arrangement:
    candidates = [name for name in columns if plain_name(name) in OWNERS | COUNTERS]
    whole = {name: columns[name] for name in candidates if _is_whole(columns[name])}
    counters = {n: v for n, v in whole.items() if plain_name(n) in COUNTERS and n not in texts}
    owners = [
        name
        for name, values in whole.items()
        if plain_name(name) in OWNERS and (name in texts or _labels(values, counters.values()))
    ]
    if owners:
        chains = _groups(*(whole[name] for name in owners))
    else:
        everything = [np.arange(max(map(len, columns.values()), default=0))]
        chains = next(filter(None, map(_restarts, counters.values())), everything)
    counting = [name for name, values in counters.items() if _counts(values, chains)]
    if counting:
        chains = [rows[np.argsort(counters[counting[0]][rows])] for rows in chains]

    indexes, shortest, notes = owners + counting, min(map(len, chains)), []
    if indexes:
        notes.append(f"Taken as indexes of chains and draws, so not judged: {', '.join(indexes)}.")
    if others := [name for name in candidates if name not in indexes]:
        notes.append(f"Judged as parameters, since they do not count: {', '.join(others)}.")
    if shortest < max(map(len, chains)):
        notes.append(
            f"The chains differ in length, so the first {shortest:,} draws of each are used."
        )
    return Arrangement(np.array([rows[:shortest] for rows in chains]), indexes, notes)


def _is_whole(values: Array) -> bool:
    return bool(np.all(np.isfinite(values) & (values == np.rint(values))))


def _groups(*labels: Array) -> list[Indices]:
    order = np.lexsort(labels[::-1])
    changes = np.any([np.diff(values[order]) != 0 for values in labels], axis=0)
    return np.split(order, np.flatnonzero(changes) + 1)


def _labels(values: Array, counters: Collection[Array]) -> bool:
    """Whether it names chains: in blocks, in turns, each with its own count, or equally long."""
    chains = _groups(values)
    lengths = [len(rows) for rows in chains]
    if max(lengths) == 1 < len(chains):
        return False
    in_blocks = np.count_nonzero(np.diff(values)) == len(chains) - 1
    rounds = values[: len(chains) * max(min(lengths), SHORTEST_RUN)]
    in_turns = np.array_equal(rounds[len(chains) :], rounds[: -len(chains)])
    has_count = any(_counts(c, chains) and len(np.unique(c)) < len(c) for c in counters)
    return bool(in_blocks or in_turns or has_count or min(lengths) == max(lengths))


def _counts(values: Array, chains: list[Indices]) -> bool:
    """Whether in each chain it only rises, or would rise evenly if the rows were in order."""

    def counts(own: Array) -> bool:
        steps = np.diff(np.sort(own))
        return bool(np.all(np.diff(own) > 0) or 0 < steps.min() == steps.max())

    return all(counts(values[rows]) for rows in chains)


def _restarts(values: Array) -> list[Indices]:
    """Chains saved one after another without a label, where their count starts again."""
    starts = np.flatnonzero(np.diff(values) <= 0) + 1
    if len(starts) * SHORTEST_RUN > len(values) or np.any(values[starts] != values[0]):
        return []
    return np.split(np.arange(len(values)), starts) if len(starts) else []
