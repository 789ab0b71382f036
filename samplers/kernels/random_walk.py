"""Random-walk Metropolis with a normal proposal of any covariance."""

from samplers.arrays import Indices, Matrix, Vector
from samplers.kernels.target import Target, copy, current_density, evaluate, metropolis_test
from samplers.native import Struct, entry
from samplers.native.linear import dot


class Directions(Struct):
    """A covariance over some coordinates, as its Cholesky factor or else as scales."""

    coordinates: Indices
    scale: Vector
    factor: Matrix  # lower triangular; empty where the scales alone are used
    noise: Vector


@entry
def random_walk(target: Target, directions: Directions, step_size: float) -> float:
    before = current_density(target)
    position, noise = target.proposal.position, directions.noise
    copy(target.current.position, position)
    for i in range(noise.size):
        noise[i] = target.rng.standard_normal()
        if directions.factor.size:
            shift = dot(noise[: i + 1], directions.factor[i])
        else:
            shift = noise[i] * directions.scale[i]
        position[directions.coordinates[i]] += step_size * shift
    return metropolis_test(target, evaluate(target, target.proposal, False) - before)
