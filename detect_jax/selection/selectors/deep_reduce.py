"""DeepReduce: keep the pool's neuron coverage, then match its outputs.

Zhou et al. (2020), Cost-Effective Testing of a Deep Learning Model through Input Reduction.
"""

import numpy as np

from detect_jax.metrics.coverage import active_neurons
from detect_jax.selection.pool import Choice, Draw, Pool
from detect_jax.selection.selectors.coverage import THRESHOLD
from detect_jax.selection.selectors.histograms import SECTIONS, counts_of


def deep_reduce(pool: Pool, reference: Pool) -> Draw:
    covering = covering_set(active_neurons([pool.get("activations")], THRESHOLD))
    outputs = pool.predictions[:, None] if pool.probabilities is None else pool.probabilities
    sections = np.stack([_quantile_sections(column) for column in outputs.T], axis=1)
    shares, columns = counts_of(sections) / len(pool), np.arange(sections.shape[1])

    def draw(random: np.random.Generator, budget: int) -> Choice:
        chosen = covering[:budget] or [0]
        while len(chosen) < budget:
            counts = np.maximum(counts_of(sections[chosen]), 1e-15)
            matches = (sections == (shares / counts).argmax(axis=1)).sum(axis=1)
            matches[chosen] = -1
            # Of those that fill the most under-filled sections, the one that lowers KL most.
            tied = np.flatnonzero(matches == matches.max())
            drops = shares * np.log((counts + 1) / counts)
            chosen.append(int(tied[drops[columns, sections[tied]].sum(axis=1).argmax()]))
        return Choice(np.array(chosen))

    return draw


def covering_set(active: np.ndarray) -> list[int]:
    """A few rows of [n, neurons] that cover all that any covers, rarest neurons first (HGS)."""
    rarity, chosen = active.sum(axis=0), []
    uncovered = rarity > 0
    while uncovered.any():
        tied = np.arange(len(active))
        for level in np.unique(rarity[uncovered]):
            covers = active[np.ix_(tied, uncovered & (rarity == level))].sum(axis=1)
            tied = tied[covers == covers.max()]
        chosen.append(int(tied[0]))
        uncovered &= ~active[tied[0]]
    return chosen


def _quantile_sections(values: np.ndarray) -> np.ndarray:
    """Equally many distinct values in each, since probabilities crowd at 0 and 1."""
    distinct, place = np.unique(values, return_inverse=True)
    return (place * SECTIONS // len(distinct)).astype(np.int8)
