"""A model's checks, from a file or an object."""

import warnings
from typing import Any

from runner.inputs.loading import load_model
from runner.options import options_from
from samplers.checks import check_thoroughly
from samplers.checks.outcome import Outcome


def check(model: Any, data: Any = None, *, seed: int = 0) -> list[Outcome]:
    """Test each of the model's own moves and its gradient against its density."""
    options_from({"seed": seed})
    with warnings.catch_warnings(action="ignore"):
        return check_thoroughly(load_model(model, data).program, seed)
