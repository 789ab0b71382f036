"""Models, kernels and tuning. A model file imports its vocabulary from here."""

from samplers.errors import InputError, RunError
from samplers.model import Model
from samplers.moves import (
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
from samplers.parameters import Integer, Interval, Ordered, Positive, Real, Simplex

__all__ = [
    "HMC",
    "NUTS",
    "AdaptiveMetropolis",
    "BirthDeath",
    "Enumerate",
    "Gibbs",
    "InputError",
    "Integer",
    "Interval",
    "Jump",
    "Metropolis",
    "Model",
    "Ordered",
    "Positive",
    "RandomScan",
    "Real",
    "RunError",
    "Simplex",
    "Slice",
    "SplitMerge",
]
