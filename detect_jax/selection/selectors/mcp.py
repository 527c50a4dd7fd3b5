"""MCP: the inputs nearest to each boundary between two classes.

Shen et al. (2020), Multiple-Boundary Clustering and Prioritization to Promote Neural Network
Retraining.
"""

import numpy as np

from detect_jax.selection.pool import Choice, Draw, Pool


def mcp(pool: Pool, reference: Pool) -> Draw:
    """Each round takes, from each ordered pair of top classes, the input nearest its boundary."""
    chances = pool.get("probabilities")
    rows, first = np.arange(len(pool)), chances.argmax(axis=1)
    second = np.where(np.arange(chances.shape[1]) == first[:, None], -1, chances).argmax(axis=1)
    nearness = chances[rows, second] / chances[rows, first]
    boundary = first * chances.shape[1] + second
    grouped = np.lexsort((-nearness, boundary))
    rounds = rows - np.searchsorted(boundary[grouped], boundary[grouped])
    order = grouped[np.lexsort((-nearness[grouped], rounds))]
    return lambda random, budget: Choice(order[:budget])
