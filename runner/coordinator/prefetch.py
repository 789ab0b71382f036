"""Evaluating the chains' independent proposals ahead, on all the workers.

Such a proposal does not depend on where its chain is. The chain looks its value up, or else works
it out, and so makes the same draws either way.
"""

import numpy as np

from runner.coordinator.evaluator import Evaluator
from runner.coordinator.feed import Feed
from samplers.adaptation.batches import CALLS, GRADIENT, LOG_LIKELIHOOD, LOG_PRIOR, Batch
from samplers.adaptation.phase import Phase
from samplers.chain.snapshot import proposal_generator, restore
from samplers.errors import RunError

SLOW = 5e-4  # seconds a point; a quicker density gains less than the chains lose by waiting
LEAST_TURNS = 8  # points for each worker at a time, so that few idle at the end


def is_worth_prefetching(phase: Phase, evaluator: Evaluator) -> bool:
    is_slow = (evaluator.seconds_a_point or SLOW) >= SLOW
    is_wide = evaluator.dispatcher.pool.size > phase.chains and not evaluator.program.batched
    return phase.is_independent and is_slow and is_wide


def prefetched(feed: Feed, goal: int, seed: int, evaluator: Evaluator) -> int:
    """Hands the values to the chains' buffers, and returns the row up to which they reach."""
    phase, dispatcher = feed.phase, feed.dispatcher
    turns = max(dispatcher.task_seconds / (evaluator.seconds_a_point or np.inf), LEAST_TURNS)
    steps = turns * dispatcher.pool.size / phase.chains
    goal = min(goal, feed.taken + int(steps / phase.thin) + 1)
    parts = []
    for chain, buffer in enumerate(feed.buffers):
        rng = proposal_generator(seed, chain, phase.index)
        if buffer.end:
            restore(rng, buffer.end.proposal_generator)
        parts.append(phase.proposals(rng, max(goal - buffer.rows, 0)))
    batch, evaluator.row = Batch(np.concatenate(parts)), goal
    try:
        values = evaluator.values(batch)
    except RunError:  # it only counts if a chain gets that far
        evaluator.attend()
        return goal
    ends = np.cumsum([len(part) for part in parts])[:-1]
    for buffer, positions, own in zip(feed.buffers, parts, np.split(values, ends), strict=True):
        # The chain itself must meet an undefined point, or one that takes several calls.
        terms = own[:, [LOG_PRIOR, LOG_LIKELIHOOD]]
        is_plain = (own[:, CALLS] == 1) & ~np.isnan(terms).any(axis=1)
        buffer.known = np.hstack([positions, terms, own[:, GRADIENT:]])[is_plain]
        spare = slice(-int(3 * np.sqrt(len(own))) - 1, None)  # which the chain may not reach
        evaluator.remember(Batch(positions[spare]), own[spare])
    return goal
