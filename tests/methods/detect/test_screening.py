import numpy as np
import pytest

import detect_jax as dj
from benchmarks.workloads import Workload
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.settings import Screening
from detect_jax.spaces.channels import ChannelGroup, StyleSpace
from tests import toys


def test_candidates_are_the_top_of_each_layer_and_lower_the_confidence():
    space = StyleSpace(
        (
            ChannelGroup("a", 3, "", 4),
            ChannelGroup("b", 2, "", 4, colour_only=True),
            ChannelGroup("c", 3, "", 512),
        )
    )
    slopes = np.array([[1, -3, 2, 9, 9, 0.1, -0.2, np.nan], [0, 0, -1, 9, 9, 5, 0, 0]])
    units = np.array([4.0, 1, 1, 1, 1, 1, 1, 1])
    settings = Screening(top_k=2, top_k_fine=1)
    edits = screening.top_candidates(slopes, np.array([1, -1]), units, space, settings).edits(10)
    assert np.stack(edits, axis=1).tolist() == [
        [0, 0, -40],
        [0, 1, 10],
        [0, 6, 10],
        [1, 2, -10],
        [1, 5, 10],
    ]


def test_the_papers_quotas():
    space = Workload(1024).generator.space
    assert sum(screening.quotas(space, Screening())) == 13 * 15 + 4 * 5
    assert sum(screening.quotas(space, Screening(rgb=True))) == 20 * 15 + 6 * 5


def test_the_three_screening_methods_agree_on_a_smooth_model(generator, styles):
    prober, output = dj.Prober(generator, dj.load_system(toys.model())), np.array([0, 1, 2, 1, 0])
    gradient, ones = prober.gradient(styles, output), np.ones(36, "f")
    toys.assert_close(
        screening.finite_difference(prober, styles, output, 2e-3 * ones), gradient, 0.03
    )
    noise = screening.seeded_noise(np.arange(5), 10, 0.2 * ones)
    one_by_one = np.mean([prober.gradient(styles + noise[:, j], output) for j in range(10)], axis=0)
    toys.assert_close(screening.smoothgrad(prober, styles, output, noise), one_by_one)
    assert noise.std() == pytest.approx(0.2, rel=0.05)
    np.testing.assert_array_equal(
        screening.seeded_noise(np.array([3]), 10, 0.2 * ones)[0], noise[3]
    )
