"""The tunable samplers, by the names that `--sampler` takes."""

from typing import get_args

from samplers.adaptation.families.base import MOST_DENSE, Guess
from samplers.adaptation.families.covariance import RandomWalk, Slicing
from samplers.adaptation.families.fitted import Fitted
from samplers.adaptation.families.hamiltonian import FixedLength, Hamiltonian, NoUTurn

__all__ = ["MOST_DENSE", "Fitted", "FixedLength", "Guess", "Hamiltonian", "NoUTurn", "Slicing"]

Tuning = RandomWalk | Slicing | Fitted | NoUTurn | FixedLength
FAMILIES: dict[str, type[Tuning]] = {family.name: family for family in get_args(Tuning)}
