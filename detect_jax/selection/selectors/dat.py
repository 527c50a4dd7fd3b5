"""DAT: a few unsure familiar inputs, and the rest strange.

Hu et al. (2022), An Empirical Study on Data Distribution-Aware Test Selection for Deep Learning
Enhancement.
"""

import numpy as np

from detect_jax.metrics.uncertainty import deep_gini
from detect_jax.selection.pool import Choice, Draw, Pool

MOST_FAMILIAR = 0.1  # of the budget, while strange inputs last
TRIES = 1000


def dat(pool: Pool, reference: Pool) -> Draw:
    strange = is_strange(reference.get("activations"), pool.get("activations"))
    by_doubt = np.argsort(-deep_gini(pool.get("probabilities")), kind="stable")
    familiar = by_doubt[~strange[by_doubt]]
    classes, counts = np.unique(pool.predictions, return_counts=True)
    members = [np.flatnonzero(strange & (pool.predictions == label)) for label in classes]

    def draw(random: np.random.Generator, budget: int) -> Choice:
        share = min(len(familiar) / len(pool), MOST_FAMILIAR)
        wanted = min(budget - int(share * budget), int(strange.sum()))
        # Of many random samples, the one whose predicted classes are most like the pool's.
        tries = random.multivariate_hypergeometric(list(map(len, members)), wanted, TRIES)
        best = tries[np.abs(tries - counts / len(pool) * wanted).sum(axis=1).argmin()]
        picked = [random.choice(*pair, replace=False) for pair in zip(members, best, strict=True)]
        shuffled = random.permutation(np.concatenate(picked))
        return Choice(np.concatenate([familiar[: budget - wanted], shuffled]))

    return draw


def is_strange(training: np.ndarray, activations: np.ndarray) -> np.ndarray:
    """Farther from the training data's centroid than 95% of them are."""
    centre = training.mean(axis=0)
    limit = np.quantile(np.linalg.norm(training - centre, axis=1), 0.95)
    return np.linalg.norm(activations - centre, axis=1) > limit
