"""Coverage, surprise and uncertainty, against dnn-tip, SciPy and brute force."""

import numpy as np
import pytest
from scipy import spatial, special, stats

from detect_jax.core.errors import InputError
from detect_jax.metrics import coverage, neighbours, surprise, uncertainty
from tests import needs, toys

pytestmark = pytest.mark.filterwarnings("ignore:The version of scipy")


def traces(count, seed, neurons=12):
    random = np.random.default_rng(seed)
    classes = random.integers(3, size=count)
    centres = np.random.default_rng(0).normal(1, 1, (3, neurons))
    return np.maximum(centres[classes] + random.normal(size=(count, neurons)), 0).astype(
        "f"
    ), classes


def test_dsa_agrees_with_dnn_tip(monkeypatch):
    oracle = needs.module("dnn_tip.surprise")
    monkeypatch.setattr(oracle.gc, "collect", lambda: 0)  # it takes longer than the sums
    training, pool = traces(3500, 1), traces(90, 2)
    expected = oracle.DSA(*training)(*pool)
    np.testing.assert_allclose(surprise.distance_surprise(*training, *pool), expected, rtol=1e-5)


def test_lsa_agrees_with_dnn_tip_by_class_and_as_a_whole():
    oracle = needs.module("dnn_tip.surprise")
    training, pool = traces(3500, 1), traces(300, 2)
    by_class = oracle.MultiModalSA.build_by_class(*training, lambda x, _: oracle.LSA(x))
    found = surprise.likelihood_surprise(*training, *pool)
    np.testing.assert_allclose(found, by_class(*pool), rtol=1e-5)
    whole = surprise.likelihood_surprise(training[0], None, pool[0], None)
    np.testing.assert_allclose(whole, oracle.LSA(training[0])(pool[0]), rtol=1e-5)


def test_lsa_survives_dead_and_copied_neurons_and_far_inputs():
    (training, _), (pool, _) = traces(200, 1), traces(20, 2)
    pool[0] += 500  # its density underflows
    expected = -stats.gaussian_kde(training.T).logpdf(pool.T)

    def spoilt(x):
        return np.column_stack([x, np.zeros(len(x)), x[:, 0]])

    found = surprise.likelihood_surprise(spoilt(training), None, spoilt(pool), None)
    # A copy stretches one direction by the root of two.
    np.testing.assert_allclose(found, expected + np.log(2) / 2, rtol=1e-4)


def test_an_unseen_class_is_infinitely_surprising():
    training, (pool, _) = traces(50, 1), traces(2, 2)
    for measure in (surprise.distance_surprise, surprise.likelihood_surprise):
        assert np.isinf(measure(*training, pool, np.array([1, 7]))).tolist() == [False, True]
    with pytest.raises(InputError, match="two classes"):
        surprise.distance_surprise(training[0], np.zeros(50, int), pool, np.zeros(2, int))


@pytest.mark.parametrize(("queries", "points"), [(1, 1), (257, 1024), (30, 2100)])
def test_tiles_equal_the_whole_matrix_and_share_one_program(queries, points):
    a, b = traces(queries, 3)[0] + 1000, traces(points, 4)[0] + 1000
    whole = spatial.distance.cdist(a, b)
    neighbours.nearest(a[:1], b[:1]), neighbours._sums_on_device(a[:1], b[:1])
    with toys.compilations() as compiled:
        (index, distance), sums = neighbours.nearest(a, b), neighbours._sums_on_device(a, b)
    assert compiled == [] and index.tolist() == whole.argmin(axis=1).tolist()
    np.testing.assert_allclose(distance, whole.min(axis=1))
    for found in (sums, neighbours.log_kernel_sums(a, b)):
        np.testing.assert_allclose(found, special.logsumexp(-(whole**2) / 2, axis=1), atol=1e-4)


def test_nc_and_kmnc_agree_with_dnn_tip():
    oracle = needs.module("dnn_tip.neuron_coverage")
    training, pool = traces(100, 1)[0], traces(60, 2)[0]
    training[:, 3] = 0
    pool[0] = training.min(axis=0) + np.ptp(training, axis=0) / 100 * 37  # on the edges
    layers = [pool[:, :5], pool[:, 5:]]
    scaled = [(x - x.min(1)[:, None]) / np.ptp(x, axis=1)[:, None].clip(1e-9) for x in layers]
    profiles = oracle.NAC(0.75)(scaled)[1]
    assert np.array_equal(coverage.active_neurons(layers, 0.75), profiles)
    assert coverage.neuron_coverage(profiles[:2]) == (profiles[0] | profiles[1]).mean()

    low, high = training.min(axis=0), training.max(axis=0)
    profiles = oracle.KMNC([low], [high], 100)([pool])[1]
    sections = coverage.sections_hit(pool, low, high, 100)
    assert np.array_equal(sections[..., None] == np.arange(100), profiles)
    assert coverage.section_coverage(sections, 100) == profiles.any(axis=0).mean()


def test_uncertainty_by_hand():
    chances = np.array([[0.5, 0.25, 0.25], [1, 0, 0]])
    np.testing.assert_allclose(uncertainty.deep_gini(chances), [0.625, 0])
    np.testing.assert_allclose(uncertainty.entropy(chances), [1.5 * np.log(2), 0])
    np.testing.assert_allclose(uncertainty.probabilities_from(np.log([[3.0]])), [[0.25, 0.75]])
