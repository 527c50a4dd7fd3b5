"""One contract for every selection metric."""

import numpy as np
import pytest
from scipy import special

from detect_jax.selection import catalogue
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.pool import NO_REFERENCE, Pool


def made_up(count, seed, spread=1.0):
    random, fixed = np.random.default_rng(seed), np.random.default_rng(0)
    centres = fixed.normal(1, 2, (3, 8))
    hidden = centres[random.integers(3, size=count)] + random.normal(0, spread, (count, 8))
    hidden = np.maximum(hidden, 0).astype("f")
    chances = special.softmax(hidden @ (centres - centres.mean(axis=0)).T / 8, axis=1)
    return Pool(chances.argmax(axis=1), chances, hidden, random.random((count, 5), "f"))


POOL, TRAINING = made_up(120, 1, spread=1.5), made_up(200, 2)


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_fills_any_budget_with_only_what_it_declares(name):
    needed = METRICS[name].needs

    def declared(pool):
        return Pool(
            pool.predictions if catalogue.CLASSIFIER in needed else pool.probabilities[:, 0],
            pool.probabilities if catalogue.CLASSIFIER in needed else None,
            pool.activations if catalogue.ACTIVATIONS in needed else None,
            pool.descriptors if catalogue.DESCRIPTORS in needed else None,
        )

    reference = declared(TRAINING) if catalogue.TRAINING in needed else NO_REFERENCE
    for pool in (POOL, POOL.rows(np.zeros(len(POOL), int)), POOL.rows(np.arange(1))):
        draw = METRICS[name].prepare(declared(pool), reference)
        for budget in {1, min(37, len(pool)), len(pool)}:
            first, again = (draw(np.random.default_rng(5), budget)[0].tolist() for _ in range(2))
            assert first == again and len(set(first)) == len(first) == budget
            assert set(first) <= set(range(len(pool)))
