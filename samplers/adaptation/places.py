"""Positions in words, for notes and reasons."""

import textwrap

from samplers.adaptation.mixture import Mixture
from samplers.arrays import Vector
from samplers.chain.snapshot import generator_for
from samplers.kernels.density import Density
from samplers.model.program import Program


def describe_place(program: Program, position: Vector) -> str:
    values = Density(program, generator_for(0)).values_of(position)
    return f"({textwrap.shorten(program.layout.describe(values, 3), 90, placeholder=' ...')})"


def mode_places(program: Program, modes: Mixture) -> list[str]:
    return [describe_place(program, mean) for mean in modes.means]
