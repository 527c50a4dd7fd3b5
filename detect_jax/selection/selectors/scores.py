"""The metrics that give each input a score of its own, and the random baseline.

DeepGini: Feng et al. (2020), DeepGini: Prioritizing Massive Tests to Enhance the Robustness of Deep
Neural Networks. Entropy: Wang and Shang (2014), A New Active Labeling Method for Deep Learning.
LSA and DSA: Kim et al. (2019), Guiding Deep Learning System Testing Using Surprise Adequacy.
"""

import numpy as np

from detect_jax.metrics import surprise, uncertainty
from detect_jax.selection.pool import Choice, Draw, Pool, highest_first


def deep_gini(pool: Pool, reference: Pool) -> Draw:
    return highest_first(uncertainty.deep_gini(pool.get("probabilities")))


def entropy(pool: Pool, reference: Pool) -> Draw:
    return highest_first(uncertainty.entropy(pool.get("probabilities")))


def lsa(pool: Pool, reference: Pool) -> Draw:
    return highest_first(lsa_of(pool, reference))


def dsa(pool: Pool, reference: Pool) -> Draw:
    return highest_first(dsa_of(pool, reference))


def at_random(pool: Pool, reference: Pool) -> Draw:
    return lambda random, budget: Choice(random.permutation(len(pool))[:budget])


def lsa_of(pool: Pool, reference: Pool) -> np.ndarray:
    training, activations = reference.get("activations"), pool.get("activations")
    return surprise.likelihood_surprise(training, reference.classes, activations, pool.classes)


def dsa_of(pool: Pool, reference: Pool) -> np.ndarray:
    training, activations = reference.get("activations"), pool.get("activations")
    return surprise.distance_surprise(
        training, reference.predictions, activations, pool.predictions
    )
