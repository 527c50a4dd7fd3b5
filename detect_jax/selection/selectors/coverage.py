"""NC and KMNC: take the input that covers the most that is still uncovered.

NC: Pei et al. (2017), DeepXplore: Automated Whitebox Testing of Deep Learning Systems.
KMNC: Ma et al. (2018), DeepGauge: Multi-Granularity Testing Criteria for Deep Learning Systems.
"""

import numpy as np

from detect_jax.metrics.coverage import OUTSIDE, active_neurons, sections_hit
from detect_jax.selection.pool import Choice, Draw, Pool

THRESHOLD = 0.75
SECTIONS = 100


def nc(pool: Pool, reference: Pool) -> Draw:
    sections = np.where(active_neurons([pool.get("activations")], THRESHOLD), 0, OUTSIDE)
    return lambda random, budget: Choice(most_added_first(sections, budget))


def kmnc(pool: Pool, reference: Pool) -> Draw:
    training = reference.get("activations")
    low, high = training.min(axis=0), training.max(axis=0)
    sections = sections_hit(pool.get("activations"), low, high, SECTIONS)
    return lambda random, budget: Choice(most_added_first(sections, budget))


def most_added_first(sections: np.ndarray, budget: int) -> np.ndarray:
    """Greedy over sections [n, neurons]. Once nothing adds any, by what each input covers alone."""
    uncovered = sections.T.astype(np.int16, order="C")
    alone = (uncovered != OUTSIDE).sum(axis=0)
    gains, chosen = alone.copy(), list[int]()
    while len(chosen) < budget and gains.max() > 0:
        chosen.append(best := int(gains.argmax()))
        neurons = np.flatnonzero(uncovered[:, best] != OUTSIDE)
        shared = uncovered[neurons] == uncovered[neurons, best, None]
        gains -= shared.sum(axis=0)
        uncovered[neurons] = np.where(shared, OUTSIDE, uncovered[neurons])
    rest = np.argsort(-alone, kind="stable")
    return np.concatenate([np.array(chosen, int), rest[~np.isin(rest, chosen)]])[:budget]
