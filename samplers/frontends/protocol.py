"""What every front end gives, whichever way the model was stated."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from samplers.arrays import Array, Matrix
from samplers.errors import InputError
from samplers.model.definition import Model
from samplers.model.program import Program

PerDraw = Callable[[Matrix, np.random.Generator], dict[str, Array]]
"""From stored draws, one a row, to named arrays with one row a draw."""


class FrontEnd(Protocol):
    """In each method, `new` is new data, or None for those that were fitted."""

    program: Program

    def on_natural_scale(self) -> "FrontEnd":
        """With no Jacobian of its library's own in the density, as a MAP needs."""

    def simulator(self, new: Any) -> PerDraw | None:
        """Simulated observations, if the model can make any."""

    def likelihood(self, new: Any) -> PerDraw | None:
        """The log-likelihood of each observation, if the model has one and they were given."""

    def standalone(self) -> Program | None:
        """A program that needs only machine code, where the model's library is slow to load."""
        return None

    def for_workers(self, stated: Any) -> Any:
        """What is pickled for other processes, of a model that was given as an object."""
        return stated

    def given(self, names: Sequence[str]) -> Model:
        """The model of the other parameters, which takes these as data."""
        raise InputError("Only a model file or a Model can hold some of its parameters fixed.")
