"""What a chain reads of a phase. Adaptation decides it, and keeps its own memory beside it."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import msgspec
import numpy as np

from samplers.arrays import Array, Matrix, Vector
from samplers.kernels.density import Density
from samplers.kernels.stage import Step


class Tempering(msgspec.Struct, frozen=True):
    powers: np.ndarray
    starts: np.ndarray  # chain by rung by coordinate
    reference_mean: np.ndarray  # empty where the prior is the reference
    reference_scale: np.ndarray
    is_spaced: bool = True  # in the latest window, every rung exchanged with the next


class Tuned(Protocol):
    """A kernel with its settings, for one block of the schedule."""

    uses_gradient: ClassVar[bool]

    def steps(self, density: Density) -> dict[str, Step]: ...


class Modes(Protocol):
    def nearest(self, draws: Matrix) -> Array: ...


class Instruction(Protocol):
    @property
    def index(self) -> int: ...

    @property
    def kind(self) -> str: ...

    @property
    def is_first_window(self) -> bool: ...

    @property
    def gives_draws(self) -> bool: ...

    @property
    def is_independent(self) -> bool: ...

    def proposals(self, rng: np.random.Generator, rows: int) -> Matrix: ...

    @property
    def starts(self) -> Matrix: ...

    @property
    def start_densities(self) -> Vector: ...

    @property
    def thin(self) -> int: ...

    @property
    def tunings(self) -> Sequence[Tuned]: ...

    @property
    def modes(self) -> Modes | None: ...

    @property
    def tempering(self) -> Tempering | None: ...

    @property
    def floor(self) -> float: ...
