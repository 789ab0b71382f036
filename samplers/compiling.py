"""Choosing which of a program's functions run compiled: those that then give the same results."""

from collections.abc import Collection

import numpy as np

from samplers.arrays import Matrix, Vector
from samplers.density import Density
from samplers.errors import RunError
from samplers.preflight import same_to_rounding
from samplers.program import Program


@np.errstate(all="ignore")
def compile_agreeing(program: Program, starts: Matrix) -> list[str]:
    """Compile each function that gives Python's results at the starts. Returns their roles."""
    for function in program.functions.values():
        function.compile()
    rng = np.random.default_rng(0)
    density = Density(program, rng)
    density.frame.supplied[:] = np.linspace(0.3, 0.7, density.frame.supplied.size)
    for role, function in program.functions.items():
        for start in starts[:4] if function.identity else ():
            if not _agrees(density, role, density.values_of(start)):
                function.identity, function.why_python = "", "compiled, it gives other results"
    return [role for role, function in program.functions.items() if function.identity]


def _agrees(density: Density, role: str, values: Vector) -> bool:
    results, generator = [], density.frame.rng.bit_generator
    state = generator.state
    for in_python in (False, True):
        generator.state = state
        try:
            results.append(density.results(role, values, in_python=in_python))
        except RunError:
            results.append(None)
    # Python raises where compiled code gives NaN or inf.
    if results[1] is None and results[0] is not None:
        return not np.all(np.isfinite(results[0]))
    return same_to_rounding(*results)


def compile_as_before(program: Program, roles: Collection[str]) -> None:
    for role, function in program.functions.items():
        if role in roles:
            function.compile()


def leave_in_python(program: Program, but: Collection[str]) -> None:
    """Compiled code rounds otherwise, so a run keeps to what it compiled at first."""
    for role, function in program.functions.items():
        if function.identity and role not in but:
            function.identity, function.why_python = "", "the run began so"


def describe_compilation(program: Program) -> list[str]:
    slow = [f for f in program.functions.values() if f.why_python]
    notes = [f"`{f.role}` runs in Python, uncompiled ({f.why_python})." for f in slow]
    density = program.density
    return notes or [f"The model is compiled by {density.engine}."]
