"""Recurring objects, on patch features whose things are known."""

import numpy as np
from scipy import special

from detect_jax.metrics.vectors import unit
from detect_jax.regions.clusters import Clusters
from detect_jax.regions.objects import ObjectSearch, presence


def test_an_object_that_resembles_the_subject_is_found_once_words_point_at_it():
    random, has_it = np.random.default_rng(0), np.arange(60) % 2 == 0
    kinds = np.zeros((60, 12, 12), int)
    kinds[:, 3:10, 4:11], kinds[has_it, :3, :3] = 1, 2
    centres = unit(np.array([[1.0, 0, 0], [0, 1, 0], [0, 1, 0.9]]))
    patches = centres[kinds] + random.normal(0, 0.05, (*kinds.shape, 3))
    clusters = Clusters(np.zeros(3), np.eye(3), centres, np.array([False, True, True]))
    search = ObjectSearch(clusters, patches, has_it * 1)
    assert not search.probes(lambda _: []).size
    (probe,) = search.probes(lambda _: [2]).T
    maps = special.expit(clusters.embedded(patches) @ probe[:-1] + probe[-1])
    np.testing.assert_array_equal(presence(maps) > 0.5, has_it)
