"""A model as its author states it: the names of a model file, gathered in one object."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from samplers.errors import InputError
from samplers.model.moves import Function, Move, RandomScan


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    """Each field means what the same name means in a model file."""

    parameters: Mapping[str, Any] | Callable[..., Mapping[str, Any]]
    log_density: Function | None = None
    log_prior: Function | None = None
    log_likelihood: Function | None = None
    gradient: Function | None = None
    prepare: Function | None = None
    initial: Function | None = None
    derived: Function | None = None
    derived_dims: Mapping[str, str | Sequence[str]] | None = None
    predict: Function | None = None
    moves: Sequence[Move | RandomScan] = ()

    def __post_init__(self) -> None:
        is_split = self.log_likelihood is not None
        if is_split == (self.log_density is not None) or (self.log_prior and not is_split):
            raise InputError(
                "A model needs either `log_density`, or both `log_prior` and `log_likelihood`."
            )
        for name, function in self.functions().items():
            if not callable(function):
                raise InputError(f"`{name}` must be a function, not {type(function).__name__}.")
        if not isinstance(self.derived_dims or {}, Mapping):
            raise InputError("`derived_dims` must be a dict from quantities to their dimensions.")
        if not isinstance(self.moves, Sequence):
            raise InputError("`moves` must be a list of moves.")

    def functions(self) -> dict[str, Function]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("parameters", "moves", "derived_dims") and value is not None
        }

    @classmethod
    def from_names(cls, names: Mapping[str, Any]) -> "Model":
        if "parameters" not in names:
            raise InputError(
                "The model defines neither `parameters`, nor `log_prob` and `initial`, nor a "
                "`model` of PyMC, NumPyro or Bambi. "
                "`mcmc example eight_schools` prints a model file."
            )
        # `from numpy import gradient` is not the model's gradient.
        return cls(
            **{
                name: names[name]
                for name in FIELDS
                if name in names and getattr(names[name], "__module__", "") != "numpy"
            }
        )


FIELDS = tuple(field.name for field in dataclasses.fields(Model))
