"""Arrays of the trace that grow together, draw by draw, with their newest rows in memory."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.columns import read_columns
from runner.store.reader import open_arrays
from runner.store.stage import CHUNK_VALUES, Stage, chunk_shape
from samplers.arrays import Array, Indices
from samplers.model.variable import Variable

KEPT_VALUES = 1 << 23  # beyond this many, published rows leave memory
STRIPE_VALUES = 1 << 22  # in the chunks that hold one stretch of draws
CHUNK_DRAWS = 1 << 14


class Field(NamedTuple):
    group: str
    variable: Variable

    @property
    def path(self) -> str:
        return f"{self.group}/{self.variable.name}"

    @property
    def dtype(self) -> type:
        if self.group.endswith("sample_stats") and self.variable.name == "diverging":
            return bool
        return int if self.variable.integer and not self.variable.count else float


class Table:
    def __init__(
        self, stage: Stage, fields: list[Field], chains: int, published: int = 0, expected: int = 0
    ) -> None:
        """With many draws `expected`, chunks are longer, and so fewer."""
        self.stage, self.fields, self.chains = stage, fields, chains
        self.edges = np.cumsum([0, *(field.variable.size for field in fields)])
        self.width = int(self.edges[-1])
        longest = max(CHUNK_DRAWS, expected // 8)
        self.chunk_draws = int(np.clip(STRIPE_VALUES // (chains * self.width), 16, longest))
        self.draws = self.published = self._base = published
        self._pieces: list[Array] = []  # column by chain by draw, from `_base` on
        if published:
            self.chunk_draws = self._stored()[0].chunks[1]
            self._base -= published % self.chunk_draws
            self._pieces = [
                read_columns(self._stored(), np.arange(self.width), self._base, published)
            ]

    def _stored(self) -> list[Any]:
        return open_arrays(self.stage.run, [field.path for field in self.fields])

    def append(self, parts: Sequence[Array]) -> None:
        """Each is chain by draw, with any further axes. Together they fill every column."""
        piece, at = np.empty((self.width, *parts[0].shape[:2])), 0
        for part in parts:
            columns = np.moveaxis(part.reshape(*piece.shape[1:], -1), 2, 0)
            piece[at : (at := at + len(columns))] = columns
        self._pieces.append(piece)
        self.draws += piece.shape[2]

    @property
    def is_full(self) -> bool:
        return (self.draws - self.published) * self.chains * self.width > KEPT_VALUES

    def _held(self, start: int) -> Iterator[tuple[int, Array]]:
        """The pieces in memory from this draw on, each with its first draw."""
        at = self._base
        for piece in self._pieces:
            if at + piece.shape[2] > start:
                yield max(at, start), piece[..., max(start - at, 0) :]
            at += piece.shape[2]

    def read(self, columns: Indices, start: int) -> Array:
        """Column by chain by draw."""
        out = np.empty((len(columns), self.chains, self.draws - start))
        if start < self._base:
            read_columns(self._stored(), columns, start, self._base, out)
        for at, piece in self._held(start):
            out[..., at - start : at - start + piece.shape[2]] = piece[columns]
        return out

    def write(self) -> None:
        """Stage the new rows, from the start of the chunk in which they begin."""
        if self.draws == self.published and self.fields[0].path in self.stage:
            return
        start, stop = self.published - self.published % self.chunk_draws, self.draws
        pieces = [np.zeros((self.width, self.chains, 0)), *(p for _, p in self._held(start))]
        for field, first, last in zip(self.fields, self.edges, self.edges[1:], strict=False):
            shape, room = field.variable.shape, CHUNK_VALUES // (self.chains * self.chunk_draws)
            array = self.stage.array(
                field.path,
                (self.chains, stop, *shape),
                (self.chains, self.chunk_draws, *chunk_shape(shape, room)),
                field.dtype,
                ("chain", "draw", *field.variable.dimensions),
            )
            columns: Array = np.concatenate(
                [piece[first:last] for piece in pieces], 2, dtype=field.dtype, casting="unsafe"
            )
            array[:, start:] = np.moveaxis(columns, 0, 2).reshape(self.chains, stop - start, *shape)
            self.stage.coordinates(field.group, field.variable)
        for group in {field.group for field in self.fields}:
            self.stage.constant(f"{group}/chain", np.arange(self.chains), ["chain"])
            draws = self.stage.array(f"{group}/draw", [stop], [1 << 16], int, ["draw"])
            draws[start - start % (1 << 16) :] = np.arange(start - start % (1 << 16), stop)

    def settle(self) -> None:
        """Call once what was staged is published."""
        self.published = self.draws
        if (self.draws - self._base) * self.chains * self.width > KEPT_VALUES:
            start = self.draws - self.draws % self.chunk_draws
            self._pieces, self._base = [piece.copy() for _, piece in self._held(start)], start
