"""Gradients, round trips and Jacobians, against finite differences."""

from collections.abc import Iterator

import numpy as np

from samplers.arrays import Vector
from samplers.checks.outcome import Outcome
from samplers.kernels.density import Density
from samplers.model.schedule import Planned, components_of

MOST_COORDINATES = 12  # of each parameter
STEPS = (1e-5, 1e-7, 1e-3, 1e-9)
TOLERANCE = 1e-3


def check_gradient(density: Density, points: list[Vector]) -> Outcome:
    layout, current = density.program.layout, density.target.current
    for position in points:
        plain, log_density = density.at(position), density.at(position, gradient=True)
        where, gradient = layout.describe(current.values), current.gradient.copy()
        wanted = 1 + sum(layout.slots[name].variable.size for name in layout.continuous)
        if log_density > -np.inf and density.frame.count != wanted:
            detail = (
                f"It gave {density.frame.count} numbers; the density and its derivatives are "
                f"{wanted}."
            )
            return Outcome("gradient", False, detail)
        if not np.isclose(plain, log_density, rtol=1e-8, atol=1e-8):
            detail = (
                "Its first result must be the log-density, and is off by "
                f"{log_density - plain:.6g} at {where}."
            )
            return Outcome("gradient", False, detail)
        for name in layout.continuous:
            own = layout.slots[name].coordinates
            for at in own[:: 1 + own.size // MOST_COORDINATES]:
                if (found := _other_derivative(density, position, at, gradient[at])) is not None:
                    detail = (
                        f"Its derivative for {layout.coordinate_label(at)} is wrong at {where}: on "
                        f"the unconstrained scale it gives {gradient[at]:.6g}, and "
                        f"differences give {found:.6g}."
                    )
                    return Outcome("gradient", False, detail)
    return Outcome("gradient", True, "It matches finite differences.")


def _other_derivative(density: Density, position: Vector, at: int, claimed: float) -> float | None:
    """The numerical derivative, unless some step agrees with the claim within its rounding."""
    derivatives = []
    for step in STEPS[:3]:
        shift = step * max(abs(position[at]), 1) * (np.arange(position.size) == at)
        above, below = density.at(position + shift), density.at(position - shift)
        derivatives.append((above - below) / (2 * shift[at]))
        noise = 1e-13 * abs(above) / shift[at] if step == STEPS[0] else 0.0
        if (
            not np.isfinite(derivatives[-1])
            or abs(derivatives[-1] - claimed) <= TOLERANCE * abs(claimed) + noise + 1e-7
        ):
            return None
    return float(derivatives[0])


def supplying(density: Density, role: str, values: Vector, *supplied: Vector) -> Vector:
    """A move's function on these arguments; NaN where it is undefined."""
    flat = np.concatenate([np.zeros(0), *supplied])[: density.frame.supplied.size]
    density.frame.supplied[: flat.size] = flat
    results = density.results(role, values)
    return np.full(1, np.nan) if results is None else results


def components_at(density: Density, planned: Planned, values: Vector) -> Vector:
    """One row a component."""
    layout = density.program.layout
    named = layout.named(values)
    return np.transpose([named[name] for name in components_of(layout, planned.move.updates[0])])


def check_split(density: Density, planned: Planned, points: list[Vector]) -> Iterator[Outcome]:
    label, layout = planned.label, density.program.layout
    names = components_of(layout, planned.move.updates[0])
    is_smooth = set(names) <= set(layout.continuous)
    for values in map(density.values_of, points):
        for component in components_at(density, planned, values)[:5]:
            before = np.concatenate(
                [component, supplying(density, f"{label} draw", values, component)]
            )
            pair = supplying(density, f"{label} split", values, before)
            if (
                before.size != 2 * len(names)
                or pair.size != before.size
                or not np.isfinite(pair).all()
            ):
                continue  # the kernel reports a wrong size, and rejects the rest
            back = supplying(density, f"{label} merge", values, pair)
            if back.size != before.size or not np.allclose(
                back, before, rtol=1e-5, atol=1e-7 * np.abs(before).max()
            ):
                yield Outcome(
                    label,
                    False,
                    f"`merge` does not undo `split`: (component, u) = {before} came back as "
                    f"{back}.",
                )
                return
            claimed = supplying(density, f"{label} log_jacobian", values, before)[0]
            found = [
                _log_jacobian(density, f"{label} split", values, before, step) for step in STEPS
            ]
            if (
                is_smooth
                and np.isfinite(found[0])
                and not np.any(np.abs(np.subtract(found, claimed)) < TOLERANCE)
            ):
                ratio = np.exp(claimed - found[0])
                yield Outcome(
                    label,
                    False,
                    f"The Jacobian from `log_jacobian` is {ratio:.4g} times that of `split`, "
                    f"at (component, u) = {before}.",
                )
                return
    yield Outcome(
        label, True, "`merge` undoes `split`, and the Jacobian matches finite differences."
    )


def _log_jacobian(density: Density, role: str, values: Vector, point: Vector, step: float) -> float:
    shifts = np.diag(step * np.where(point == 0, 1, np.abs(point)))
    rows = [
        (
            supplying(density, role, values, point + shift)
            - supplying(density, role, values, point - shift)
        )
        / (2 * shift.sum())
        for shift in shifts
    ]
    is_square = all(row.size == point.size for row in rows)
    return float(np.linalg.slogdet(rows)[1]) if is_square else np.nan
