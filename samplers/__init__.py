"""Models, kernels and tuning. A model file imports its vocabulary from here."""

from samplers.errors import InputError, RunError
from samplers.model.definition import Model
from samplers.model.moves import (
    HMC,
    NUTS,
    AdaptiveMetropolis,
    BirthDeath,
    Enumerate,
    Gibbs,
    Jump,
    Metropolis,
    RandomScan,
    Slice,
    SplitMerge,
)
from samplers.model.parameters import (
    Correlation,
    Covariance,
    Integer,
    Interval,
    Ordered,
    Periodic,
    Positive,
    Real,
    Simplex,
)

__all__ = [
    "HMC",
    "NUTS",
    "AdaptiveMetropolis",
    "BirthDeath",
    "Correlation",
    "Covariance",
    "Enumerate",
    "Gibbs",
    "InputError",
    "Integer",
    "Interval",
    "Jump",
    "Metropolis",
    "Model",
    "Ordered",
    "Periodic",
    "Positive",
    "RandomScan",
    "Real",
    "RunError",
    "Simplex",
    "Slice",
    "SplitMerge",
]
