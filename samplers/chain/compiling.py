"""Choosing which of a program's functions run compiled: those that then give the same results."""

from collections.abc import Callable, Collection, Iterable

import numpy as np

from samplers.arrays import ROUNDING, Matrix, Vector, same_to_rounding
from samplers.errors import RunError
from samplers.kernels.density import Density
from samplers.model.program import DENSITY_ROLES, Program

DIFFERS = "compiled, it gives other results"
HARMLESS = 1e-3  # in log-density: it moves no probability by more than a thousandth of itself
ILL_CONDITIONED = 1e-6  # relative, for a gradient or a move
NEGLIGIBLE = 30.0  # in log-density, below a draw
REACH = 1.5  # times the distance between two draws, as far as a bold proposal goes

Results = Vector | None


@np.errstate(all="ignore")
def compile_agreeing(program: Program, starts: Matrix) -> list[str]:
    """Compile each function that gives Python's results at the starts. Returns their roles."""
    for function in program.functions.values():
        function.compile()
    density = _density(program)
    for role in comparable(program):
        for start in starts[:4]:
            if not _agree(*_both_ways(density, role, density.values_of(start)), same_to_rounding):
                leave_in_python(program, [role])
    return [role for role, function in program.functions.items() if function.identity]


@np.errstate(all="ignore")
def find_disagreement(
    program: Program, draws: Matrix, count: int, rng: np.random.Generator
) -> list[str]:
    """The compiled functions that differ from Python at `count` of these draws, or beyond them.

    Beyond, since chains never go where compiled code has wrongly made the density low.
    """
    roles = comparable(program)
    if not roles:
        return []
    density, values = _density(program), program.values_from(draws)
    filled = np.nan_to_num(values)
    extremes = rng.permutation(np.unique([filled.argmin(axis=0), filled.argmax(axis=0)]))
    chosen = [*extremes[: (count + 1) // 2], *rng.integers(len(values), size=count)][:count]
    for draw in values[chosen]:
        floor = _total(density.results(r, draw) for r in roles if r in DENSITY_ROLES)
        floor -= NEGLIGIBLE + program.layout.dimension
        for point in (draw, _beyond(density, draw, rng.choice(values), rng)):
            if point is not None and (differing := _differing(density, roles, point, floor)):
                return differing
    return []


def _density(program: Program) -> Density:
    density = Density(program, np.random.default_rng(0))
    density.frame.supplied[:] = np.linspace(0.3, 0.7, density.frame.supplied.size)
    return density


def comparable(program: Program) -> list[str]:
    """In the order in which a chain calls them: a likelihood only under a finite prior."""
    roles = [role for role, f in program.functions.items() if f.identity and f.is_translated]
    return sorted(roles, key=lambda role: (role not in DENSITY_ROLES, role == "log_likelihood"))


def _beyond(density: Density, draw: Vector, other: Vector, rng: np.random.Generator) -> Results:
    layout = density.program.layout
    here, there = density.position_of(draw), density.position_of(other)
    if here is None or there is None:
        return None
    position = here + REACH * rng.random() * (here - there)
    for name, slot in layout.slots.items():
        if slot.variable.integer:
            at = slot.coordinates
            moved = np.rint(position[at]) + rng.integers(-1, 2, at.size)
            position[at] = here[at] if name in layout.counts else moved.clip(slot.low, slot.high)
    values = density.values_of(position)
    is_possible = density.position_of(values) is not None
    return values if is_possible and _is_in_prior(density, values) else None


def _is_in_prior(density: Density, values: Vector) -> bool:
    prior = density.program.functions.get("log_prior")
    if prior is None or prior.identity:  # a compiled one is compared before it is believed
        return True
    return _total([_both_ways(density, "log_prior", values)[1]]) > -np.inf


def _differing(density: Density, roles: list[str], values: Vector, floor: float) -> list[str]:
    terms: dict[str, tuple[Results, Results]] = {}
    for role in (role for role in roles if role in DENSITY_ROLES):
        terms[role] = _both_ways(density, role, values)
        if max(_total([result]) for result in terms[role]) == -np.inf:
            return []
    if terms and max(_total(way) for way in zip(*terms.values(), strict=True)) < floor:
        return []
    if differing := [role for role in terms if not _agree(*terms[role], _same_density)]:
        return differing
    others = (role for role in roles if role not in terms)
    return [r for r in others if not _agree(*_both_ways(density, r, values), _same_vector)]


def _total(terms: Iterable[Results]) -> float:
    total = sum(-np.inf if term is None else float(term[0]) for term in terms)
    return total if total < np.inf else -np.inf


def _both_ways(density: Density, role: str, values: Vector) -> tuple[Results, Results]:
    """Compiled and in Python, with the same random numbers. None where it raises."""
    results, generator = list[Results](), density.frame.rng.bit_generator
    state = generator.state
    for in_python in (False, True):
        generator.state = state
        try:
            results.append(density.results(role, values, in_python=in_python))
        except RunError:
            results.append(None)
    return results[0], results[1]


def _agree(compiled: Results, python: Results, are_close: Callable[[Vector, Vector], bool]) -> bool:
    if compiled is None or python is None:  # array code gives NaN or inf where Python raises
        return python is None and (compiled is None or not np.isfinite(compiled).all())
    return compiled.shape == python.shape and are_close(compiled, python)


def _same_density(first: Vector, second: Vector) -> bool:
    return np.allclose(first, second, rtol=ROUNDING, atol=HARMLESS, equal_nan=True)


def _same_vector(first: Vector, second: Vector) -> bool:
    size = np.abs(second[np.isfinite(second)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=ILL_CONDITIONED * size, equal_nan=True)


def compile_as_before(program: Program, roles: Collection[str]) -> None:
    for role, function in program.functions.items():
        if role in roles:
            function.compile()


def leave_in_python(program: Program, roles: Iterable[str], why: str = DIFFERS) -> None:
    for function in (program.functions[role] for role in roles):
        if function.identity:
            function.identity, function.why_python = "", why


def describe_compilation(program: Program) -> list[str]:
    slow = [f for f in program.functions.values() if f.why_python]
    notes = [f"`{f.role}` runs in Python, uncompiled ({f.why_python})." for f in slow]
    density = program.density
    return notes or [f"The model is compiled by {density.engine}."]
