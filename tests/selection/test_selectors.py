"""Every selection metric against an independent version of it."""

import itertools

import numpy as np
import pytest
from scipy import spatial, stats

from detect_jax.core.errors import InputError
from detect_jax.metrics.coverage import active_neurons
from detect_jax.selection import catalogue, estimates, worklist
from detect_jax.selection.catalogue import METRICS
from detect_jax.selection.pool import Pool
from detect_jax.selection.selectors import dat, deep_reduce, deepest, diversity, pace
from tests import needs
from tests.selection.test_contract import POOL, TRAINING


def chosen(name, budget, pool=POOL, seed=0):
    return METRICS[name].select(np.random.default_rng(seed), pool, TRAINING, budget)[0].tolist()


def greedy(worth, budget, start=()):
    """Tries every addition in full."""
    taken = list(start)
    while len(taken) < budget:
        rest = (i for i in range(len(POOL)) if i not in taken)
        taken.append(max(rest, key=lambda i: worth([*taken, i])))
    return taken


def scaled(x):
    return (x - x.min(axis=0)) / np.ptp(x, axis=0).clip(1e-9)


def test_a_metric_that_cannot_serve_says_why_and_auto_finds_one_that_can():
    regression = catalogue.EVERYTHING - {catalogue.CLASSIFIER}
    assert len(METRICS) == 15
    assert METRICS.keys() - catalogue.usable(regression) == {
        *("deepgini", "entropy", "dsa", "mcp", "dat")
    }
    with pytest.raises(InputError, match="MCP needs class probabilities"):
        catalogue.metric_for("MCP", "faults", regression)
    assert catalogue.metric_for("auto", "faults", regression) == "lsa"
    assert {catalogue.metric_for("auto", each, ()) for each in catalogue.PREFERRED} == {"random"}


def test_uncertainty_and_mcp_on_a_worked_example():
    rows = [[50, 49, 1], [60, 20, 20], [45, 44, 11], [10, 20, 70], [5, 55, 40], [52, 48, 0]]
    pool = Pool(np.argmax(rows, axis=1), np.array(rows) / 100)
    # Gini: .510 .560 .592 .460 .535 .499. Entropy: .742 .950 .963 .802 .845 .692.
    assert chosen("deepgini", 6, pool) == [2, 1, 4, 0, 5, 3]
    assert chosen("entropy", 6, pool) == [2, 1, 4, 3, 0, 5]
    # Rows 0, 2, 5 and 1 share a boundary, in that order. Rows 4 and 3 have one each.
    assert chosen("mcp", 6, pool) == [0, 4, 3, 2, 5, 1]


def test_surprise_takes_the_most_surprising_first():
    known, same = TRAINING.activations, POOL.predictions[:, None] == TRAINING.predictions
    to_own = np.where(same, spatial.distance.cdist(POOL.activations, known), np.inf)
    onward = np.where(same, np.inf, spatial.distance.cdist(known[to_own.argmin(axis=1)], known))
    assert chosen("dsa", 20) == np.argsort(-to_own.min(1) / onward.min(1))[:20].tolist()
    density = stats.gaussian_kde(known.T).logpdf(POOL.activations.T)
    pool, training = (Pool(p.predictions, None, p.activations) for p in (POOL, TRAINING))
    found = METRICS["lsa"].select(None, pool, training, 20).indices
    assert found.tolist() == np.argsort(density)[:20].tolist()


@pytest.mark.parametrize("name", ["nc", "kmnc"])
def test_coverage_picks_what_dnn_tip_picks(name):
    oracle, known = needs.module("dnn_tip.neuron_coverage"), TRAINING.activations
    if name == "nc":
        scores, profiles = oracle.NAC(0.75)([scaled(POOL.activations.T).T])
    else:
        scores, profiles = oracle.KMNC([known.min(0)], [known.max(0)], 100)([POOL.activations])
    expected = list(needs.module("dnn_tip.prioritizers").cam(scores, profiles.copy()))
    found, flat = chosen(name, len(POOL)), profiles.reshape(len(POOL), -1)
    adding = np.logical_or.accumulate(flat[expected]).sum(axis=1).argmax() + 1
    assert adding > 2 and found[:adding] == expected[:adding]
    assert scores[found].tolist() == scores[expected].tolist()  # its ties have no fixed order


def test_gd_and_std_equal_brute_force():
    v = scaled(POOL.descriptors).astype(float)

    def volume(rows):
        return np.linalg.slogdet(v[rows] @ v[rows].T + diversity.RIDGE * np.eye(len(rows)))[1]

    assert chosen("gd", 12) == greedy(volume, 12)  # more inputs than features
    first = np.abs(v - v.mean(axis=0)).sum(axis=1).argmax()
    assert chosen("std", 12) == greedy(lambda rows: v[rows].std(axis=0).sum(), 12, [first])


def test_ces_equals_a_version_with_plain_histograms():
    def shares(rows):
        columns = scaled(POOL.activations)[rows].T
        return np.array([np.histogram(c, 20, (0, 1))[0] for c in columns]) / len(rows)

    def cross_entropy(rows):
        common = whole * len(rows) >= 0.5
        return -np.sum((whole * np.log(shares(rows).clip(1e-10)))[common])

    whole, random = shares(range(len(POOL))), np.random.default_rng(0)
    taken = random.permutation(len(POOL))[:30].tolist()
    for size in (5, 5, 2):
        free = np.setdiff1d(range(len(POOL)), taken)
        tried = [taken + random.choice(free, size, replace=False).tolist() for _ in range(30)]
        taken = min(tried, key=cross_entropy)
    assert chosen("ces", 42) == taken


def test_deep_reduce_keeps_the_coverage_and_then_lowers_kl():
    example = np.array([[1, 1, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0]], bool)
    assert deep_reduce.covering_set(example) == [1, 0]  # the rarest neuron first
    active = active_neurons([POOL.activations], 0.75)
    start = deep_reduce.covering_set(active)
    assert np.array_equal(active[start].any(axis=0), active.any(axis=0))
    sections = ((stats.rankdata(POOL.probabilities, axis=0) - 1) // 6).astype(int)

    def worth(rows):
        before, after = (np.eye(20)[sections[r]].sum(axis=0) for r in (rows[:-1], rows))
        matches = (sections[rows[-1]] == before.argmin(axis=1)).sum()  # all are equally common
        return matches, round(np.log(after.clip(1e-15)).sum(), 9)

    assert chosen("deepreduce", 25) == greedy(worth, 25, start)


def test_pace_takes_prototypes_in_proportion_and_spreads_the_outliers():
    random = np.random.default_rng(0)
    blobs = [random.normal(at, 0.01, (count, 2)) for at, count in ((0.45, 90), (0.55, 30))]
    outliers = [[0, 0], [0.02, 0.05], [1, 0.9], [0, 0.95], [0.1, 0.9]]
    pool = Pool(np.zeros(125), None, np.concatenate([*blobs, outliers]))
    found = np.array(chosen("pace", 15, pool))
    assert np.histogram(found, [0, 90, 120, 125])[0].tolist() == [9, 3, 3]
    assert sorted(found[found >= 120]) == [120, 122, 123]

    points = POOL.activations.astype(float)
    kernel = np.exp(-pace.GAMMA * spatial.distance.cdist(points, points, "sqeuclidean"))
    expected = greedy(lambda rows: 2 * kernel[rows].mean() - kernel[np.ix_(rows, rows)].mean(), 8)
    assert pace.prototypes(points, 8).tolist() == expected


def test_dat_takes_a_few_unsure_familiar_inputs_and_balanced_strange_ones():
    line = np.arange(-50.0, 51)[:, None]
    assert dat.is_strange(line, np.array([[47.5], [-48.5]])).tolist() == [False, True]
    strange = dat.is_strange(TRAINING.activations, POOL.activations)
    found, budget = chosen("dat", 10), strange.sum() + 5
    by_doubt = [i for i in chosen("deepgini", len(POOL)) if not strange[i]]
    assert found[0] == by_doubt[0] and strange[found[1:]].all()
    wanted = np.bincount(POOL.predictions) / len(POOL) * 9
    assert np.abs(np.bincount(POOL.predictions[found[1:]]) - wanted).max() < 1
    assert set(chosen("dat", budget)) == {*by_doubt[:5], *np.flatnonzero(strange)}


def test_deepest_draws_with_the_chances_it_records_and_its_estimate_is_unbiased():
    draw = deepest.weighted_draw(np.array([0, 0.4, 0, 1.2]))
    random, wrong, seen, chances = np.random.default_rng(0), np.array([1, 0, 0, 1]), [], {}
    for _ in range(3000):
        indices, each = draw(random, 3)
        seen.append(tuple(indices))
        chances[seen[-1]] = each
    assert chances.keys() == set(itertools.permutations(range(4), 3))
    np.testing.assert_allclose(chances[0, 3, 2], [1 / 4, 0.8 * 0.75 + 0.2 / 3, 0.2 / 2])
    expected = [3000 * each.prod() for each in chances.values()]
    assert stats.chisquare([seen.count(path) for path in chances], expected).pvalue > 0.01
    rates = [estimates.fault_weights(each, 4) @ wrong[list(path)] for path, each in chances.items()]
    assert np.average(rates, weights=expected) == pytest.approx(wrong.mean())


def test_the_interval_of_a_random_sample_is_exact():
    wrong = np.arange(50) < 3
    large = estimates.from_even_sample(wrong, 10**6)
    np.testing.assert_allclose(large[1:], stats.binomtest(47, 50).proportion_ci(), atol=1e-4)
    assert estimates.from_even_sample(wrong, 50) == (0.94, 0.94, 0.94)


@pytest.mark.parametrize(("name", "share"), [("random", 0), ("deepest", 0), ("deepgini", 0.3)])
def test_intervals_cover_the_truth_and_estimates_centre_on_it(name, share):
    wrong = np.random.default_rng(3).random(len(POOL)) > POOL.probabilities.max(axis=1)
    found = []
    for seed in range(60):
        work = worklist.choose(name, POOL, TRAINING, 40, share, seed)
        found.append(worklist.estimate(work, np.ones(40, bool), wrong[work.row], len(POOL)))
    accuracy, low, high = (np.array([f[key] for f in found]) for key in ("accuracy", "low", "high"))
    truth = 1 - wrong.mean()
    assert np.mean((low <= truth) & (truth <= high)) >= 0.95 and np.mean(high - low) < 0.6
    assert abs(accuracy.mean() - truth) < 3 * stats.sem(accuracy)


def test_a_biased_choice_gets_only_the_bounds_that_are_certain():
    work = worklist.choose("deepgini", POOL, TRAINING, 12, 0, 0)
    found = worklist.estimate(work, np.arange(12) < 10, np.arange(12) < 4, 100)
    assert found == {"accuracy": 0.6, "low": 0.06, "high": 0.96, "basis": "bounds"}
