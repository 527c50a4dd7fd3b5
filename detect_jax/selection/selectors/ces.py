"""Cross-entropy sampling: a sample whose activations spread as the pool's do.

Li et al. (2019), Boosting Operational DNN Testing Efficiency through Conditioning.
"""

import numpy as np

from detect_jax.selection.pool import Choice, Draw, Pool, unit_scaled
from detect_jax.selection.selectors.histograms import SECTIONS, counts_of, cross_entropy

START, GROUPS, GROUP_SIZE = 30, 30, 5


def ces(pool: Pool, reference: Pool) -> Draw:
    scaled = unit_scaled(pool.get("activations"))
    sections = np.minimum(scaled * SECTIONS, SECTIONS - 1).astype(np.int8)
    shares = counts_of(sections) / len(pool)

    def draw(random: np.random.Generator, budget: int) -> Choice:
        chosen = random.permutation(len(pool))[: min(START, budget)]
        while len(chosen) < budget:
            free = np.delete(np.arange(len(pool)), chosen)
            size = min(GROUP_SIZE, budget - len(chosen))
            groups = np.stack([random.choice(free, size, replace=False) for _ in range(GROUPS)])
            counts = counts_of(sections[chosen]) + counts_of(sections[groups])
            # A section too rare to expect in such a sample must not pull outliers into it.
            expected = np.where(shares * (len(chosen) + size) < 0.5, 0, shares)
            chosen = np.append(chosen, groups[cross_entropy(expected, counts).argmin()])
        return Choice(chosen)

    return draw
