"""Finite Markov chains, dense or sparse. Row i of a matrix is the distribution after state i."""

from samplers.markov.chain import MarkovChain, metropolis_hastings
from samplers.markov.mixing_time import MixingTime

__all__ = ["MarkovChain", "MixingTime", "metropolis_hastings"]
