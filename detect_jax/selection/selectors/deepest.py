"""DeepEST: favours likely faults, and records the chances to undo that.

Guerriero et al. (2021), Operation is the Hardest Teacher: Estimating DNN Accuracy Looking for
Mispredictions.
"""

import numpy as np

from detect_jax.selection.pool import Choice, Draw, Pool, unit_scaled
from detect_jax.selection.selectors.scores import dsa_of, lsa_of

ADAPTIVE = 0.8
CONFIDENT = 0.7


def deepest(pool: Pool, reference: Pool) -> Draw:
    if pool.probabilities is not None:
        doubt = 1 - trust(pool.probabilities.max(axis=1), dsa_of(pool, reference))
        return weighted_draw(np.where(doubt > 1 - CONFIDENT, doubt, 0))
    doubt = unit_scaled(lsa_of(pool, reference))
    return weighted_draw(np.where(doubt > doubt.mean() + 2 * doubt.std(), doubt, 0))


def trust(confidence: np.ndarray, dsa: np.ndarray) -> np.ndarray:
    """The authors' combined variable [n]."""
    largest = dsa.max(where=np.isfinite(dsa), initial=1e-30)
    return confidence * (1 - np.minimum(dsa / largest, 1))


def weighted_draw(weights: np.ndarray) -> Draw:
    """Without replacement. The first is uniform; each later one is by weight, or else uniform."""

    def draw(random: np.random.Generator, budget: int) -> Choice:
        free, indices, chances = np.ones(len(weights)), np.zeros(budget, int), np.zeros(budget)
        for step in range(budget):
            chance, left = free / free.sum(), weights * free
            if step and left.any():
                chance = ADAPTIVE * left / left.sum() + (1 - ADAPTIVE) * chance
            running = np.cumsum(chance)
            index = np.searchsorted(running, random.random() * running[-1], side="right")
            indices[step], chances[step], free[index] = index, chance[index], 0
        return Choice(indices, chances)

    return draw
