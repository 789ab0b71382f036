"""Trying a program at its starting points, to refuse what is wrong and learn what it derives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from samplers.adaptation.starts import anywhere, draw_start, given_starts
from samplers.arrays import Matrix, same_to_rounding
from samplers.chain.snapshot import generator_for
from samplers.errors import InputError, RunError
from samplers.kernels.density import Density
from samplers.model.program import Program
from samplers.model.variable import Variable, check_names
from samplers.native.frame import numbers


@np.errstate(all="ignore")
def find_starts(
    program: Program, seed: int, count: int, *, as_given: bool = False
) -> tuple[Matrix, int]:
    """Starting points, found in Python, and the evaluations spent. Learns what `derived` gives.

    With `as_given`, one point of `initial` will do, if the density is finite there.
    """
    density = Density(program, generator_for(seed))
    try:
        ends, rng = [-1, 1] + [0] * count, density.frame.rng
        starts = given_starts(program, rng, anywhere(program.layout, rng), int(as_given))
        if not (len(starts) and density.at(starts[0]) > -np.inf):
            starts = np.array(
                [draw_start(density, generator_for(seed, c), end=ends[c]) for c in range(count)]
            )
        first, second = density.at(starts[0]), density.at(starts[0])
    except RunError as error:
        raise InputError(str(error)) from None
    if not same_to_rounding(first, second):
        raise InputError(
            f"The density gave {first} and then {second} at one point. It must be a function of "
            "the parameters alone: draw random numbers once, with a fixed seed, in `prepare`."
        )
    if "derived" in program.functions and not program.derived:
        describe_derived(program, _derived_variables(density))
    check_names(name for v in program.variables for name in (v.name, *v.dims))
    _check_dimensions(program.variables)
    return starts, density.target.evaluations


def _check_dimensions(variables: list[Variable]) -> None:
    """xarray opens only a group whose arrays agree on each dimension."""
    names, seen = {variable.name for variable in variables}, dict[str, Any]()
    for variable in variables:
        for dim, size in zip(variable.dimensions, variable.shape, strict=True):
            if dim in names or variable.dimensions.count(dim) > 1:
                raise InputError(f"{dim!r} cannot name this dimension of {variable.name!r}.")
            labels = variable.coords.get(dim)
            other_size, other_labels = seen.get(dim, (size, labels))
            if size != other_size or (labels and other_labels and labels != other_labels):
                raise InputError(f"The dimension {dim!r} has two different lengths or coords.")
            seen[dim] = size, labels or other_labels


def _derived_variables(density: Density) -> list[Variable]:
    program, values = density.program, density.target.current.values
    try:
        example = program.call("derived", values)
        if not isinstance(example, Mapping):
            raise TypeError(f"it returned a {type(example).__name__}, not a dict")
        arrays = {name: numbers(value) for name, value in example.items()}
    except Exception as error:
        density.last_error = error
        raise InputError(str(density.exception("derived"))) from None
    for name in arrays.keys() & program.layout.slots:
        raise InputError(f"`derived` gives {name!r}, which is the name of a parameter.")
    for name in program.derived_dims.keys() - arrays.keys():
        raise InputError(f"`derived_dims` has {name!r}, which `derived` does not give.")
    return [_with_dims(program, name, array.shape) for name, array in arrays.items()]


def _with_dims(program: Program, name: str, shape: tuple[int, ...]) -> Variable:
    """With the labels that the parameters have along those dimensions."""
    given = program.derived_dims.get(name, ())
    dims = (given,) if isinstance(given, str) else tuple(given)
    if dims and len(dims) != len(shape):
        raise InputError(f"{name!r} has {len(shape)} dimensions but {len(dims)} `derived_dims`.")
    labels = {
        dim: (values, variable.coord_types[dim])
        for variable in program.variables
        for dim, values in variable.coords.items()
    }
    return Variable(name, shape, dims, derived=True).labelled(labels)


def describe_derived(program: Program, variables: list[Variable]) -> None:
    """Fix the names and shapes that `derived` gives, and flatten its dict accordingly."""
    if not program.stores_values or "derived" not in program.functions:
        return
    function = program.functions["derived"]
    as_dict, shapes = function.python, [(v.name, v.shape) for v in variables]

    def in_order(*arguments: Any) -> list[Any]:
        given = as_dict(*arguments)
        if len(given) != len(shapes) or any(np.shape(given[n]) != shape for n, shape in shapes):
            raise TypeError(f"its names and shapes must stay {dict(shapes)}")
        return [given[name] for name, _ in shapes]

    function.python, program.derived = in_order, variables
