"""The effects and their intervals, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import stats

from detect_jax.auditing import statistics
from detect_jax.auditing.candidate import degrees_of
from detect_jax.core.task_settings import make_task

RANDOM = np.random.default_rng(0)


def test_an_edits_interval_is_welchs():
    own, changes = np.arange(30) < 9, RANDOM.normal(0.3, 1, 30) * np.where(np.arange(30) < 9, 3, 1)
    expected = stats.ttest_ind(changes[own] / 2, -changes[~own] / 2, equal_var=False)
    found = statistics.edit_effect(changes, own).interval(0.025, 0.025)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval())


def test_an_edit_that_pulls_both_classes_to_the_boundary_has_no_effect():
    own = np.arange(40) < 30
    assert statistics.edit_effect(np.where(own, -0.4, 0.4), own).value == pytest.approx(0)


def test_the_observed_effect_leaves_out_what_the_class_explains():
    classes = np.arange(20_000) % 4
    sides = np.where((RANDOM.random(20_000) < 0.9) == (classes == 0), 1, -1)
    scores = 5 * classes + 0.3 * (sides > 0) + RANDOM.normal(0, 0.2, 20_000)
    found = statistics.observed_effect(scores, sides, classes, classes == 0)
    assert found.value == pytest.approx(0.3, abs=0.015)
    assert statistics.observed_effect(scores, 1 - 2 * (classes > 0), classes, classes == 0) is None


def test_the_effect_of_a_cue_by_degrees_is_the_slope_of_a_regression():
    random, classes = np.random.default_rng(1), np.zeros(200, int)
    shown = random.uniform(size=200)
    scores = 0.3 * shown + random.normal(0, 0.2, 200)
    found = statistics.observed_effect(scores, degrees_of(shown), classes, classes == 0)
    assert found.value == pytest.approx(stats.linregress(shown, scores).slope)


def test_the_noise_in_a_score_of_two_kinds_is_no_degree_of_its_cue():
    random, classes = np.random.default_rng(2), np.zeros(2000, int)
    noise = random.normal(0, 0.1, 2000)
    degrees = degrees_of(np.arange(2000) % 2 + noise)
    assert abs(statistics.observed_effect(noise, degrees, classes, classes == 0).value) < 0.01


def test_the_observed_interval_covers_where_the_rare_images_vary_most():
    classes, covered = np.arange(400) % 2, []
    for seed in range(400):
        random = np.random.default_rng(seed)
        agrees = random.random(400) < 0.9
        scores, sides = random.normal(0, np.where(agrees, 1, 3)), np.where(agrees == classes, 1, -1)
        found = statistics.observed_effect(scores, sides, classes, classes == 1)
        _, low, high = found.interval(0.025, 0.025)
        covered.append(low < 0 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_a_model_that_hardly_tells_the_classes_apart_gets_its_spread_for_a_gap():
    classes, noise = np.arange(2000) % 2, RANDOM.normal(size=(2000, 1))
    for apart, gap in ((6, 6), (0.1, 1)):
        scores = (noise + apart * classes[:, None]) * [-1, 1]
        np.testing.assert_allclose(
            statistics.class_gaps(scores, classes[:, None] == [0, 1]), gap, atol=0.1
        )


def test_a_class_margin_is_its_lead_over_its_best_rival():
    values = RANDOM.normal(size=(9, 4))
    expected = [[row[k] - np.delete(row, k).max() for k in (0, 2, 3)] for row in values]
    found = make_task("multiclass").class_margins(values, np.array([0.0, 2, 3]))
    np.testing.assert_allclose(found, expected)
    found = make_task("binary", target=2).class_margins(values, np.array([0.0, 1]))
    np.testing.assert_allclose(found, values[:, 2:3] * [-1, 1])


def test_an_edit_that_only_spoils_images_goes_to_no_other_class():
    task, labels = make_task("multiclass"), np.arange(5.0)
    members, gaps = np.eye(5, dtype=bool)[[1, 2, 0]], RANDOM.uniform(1, 3, 5)
    before = 6.0 * members

    def towards_first(after):
        changes = (task.class_margins(after, labels) - task.class_margins(before, labels)) / gaps
        return statistics.towards(changes, 0, members, gaps) * gaps[0]

    np.testing.assert_allclose(towards_first(before / 3), [0, 0, -4], atol=1e-6)
    np.testing.assert_allclose(towards_first(before + 2 * (labels == 0)), 2, atol=1e-6)
