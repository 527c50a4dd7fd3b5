"""The method's parts, against closed forms and worked examples."""

import numpy as np
import pytest
from scipy import optimize

import detect_jax as dj
from benchmarks.workloads import Workload
from detect_jax.core.task_settings import make_task
from detect_jax.engine.root_finding import Point, false_position, hill_climb
from detect_jax.judges.classifier import ClassifierJudge
from detect_jax.methods.detect import screening
from detect_jax.methods.detect.describe import describe_change
from detect_jax.methods.detect.settings import Screening
from detect_jax.spaces.channels import ChannelGroup, StyleSpace
from detect_jax.suite import schema, voting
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


def curves(count=300):
    random = np.random.default_rng(0)
    root, power, height = (
        random.uniform(1, 19, count),
        random.uniform(0.4, 3, count),
        random.uniform(1, 8, count),
    )
    return lambda rows, x: height[rows] * np.tanh(1 - (x / root[rows]) ** power[rows])


def ends(functions, count=300):
    return [Point(np.full(count, x), functions(np.arange(count), x)) for x in (0.0, 20.0)]


def test_false_position_ends_just_past_every_root():
    functions, asked = curves(), []

    def counting(rows, x):
        asked.append(len(rows))
        return functions(rows, x)

    found = false_position(counting, *ends(functions), tolerance=0.03, max_queries=12)
    assert ((found.value < 0) & (found.value >= -0.03)).all()
    assert found.queries.sum() == sum(asked) and len(asked) <= 12 and found.queries.mean() < 5
    roots = [optimize.brentq(lambda x, row=row: functions(row, x), 0, 20) for row in range(300)]
    assert (found.x > roots).all() and np.median(found.x - roots) < 0.05


@pytest.mark.parametrize("middle", [np.nan, 5.0])
def test_false_position_keeps_the_flip_across_a_jump_or_nan(middle):
    def functions(rows, x):
        return (
            np.where(np.asarray(x) >= 19, -5.0, np.where(np.asarray(x) <= 0, 5.0, middle))
            + 0 * rows
        )

    found = false_position(functions, *ends(functions, 2), tolerance=0.03, max_queries=12)
    assert (found.x >= 19).all() and (found.value == -5).all()


def test_hill_climbing_keeps_every_flip_at_the_papers_cost():
    functions = curves()
    outside = ends(functions)[1]
    found = hill_climb(functions, outside, step=5)
    assert (found.value < 0).all() and (found.value >= outside.value).all()
    assert 30 < found.queries.mean() <= 40 and np.median(found.value) > -0.2


def ballots(votes):
    letters = {"r": "relevant", "i": "irrelevant", "a": "abstain"}
    cast = [
        (s, c, letters[v]) for c, row in enumerate(votes) for s, v in enumerate(row) if v != "-"
    ]
    seed, channel, vote = zip(*cast, strict=True)
    cases = schema.table(schema.CASES, seed=seed, channel=channel, vote=vote, oracle="confidence")
    return voting.ballots(cases, np.arange(len(votes[0])))


def test_majority_vote():
    verdicts = voting.verdicts(
        ballots(["rri-", "iiaa", "riaa", "r---", "raaa", "iiir"]), min_votes=2
    )
    assert list(verdicts.values()) == [
        "relevant",
        "spurious",
        "unknown",
        "unknown",
        "unknown",
        "spurious",
    ]
    assert voting.r_relevance(verdicts) == pytest.approx(1 / 3)
    assert voting.r_relevance({0: "unknown"}) is None


def test_the_interval_is_wide_only_where_seeds_disagree():
    assert voting.bootstrap_interval(ballots(["r" * 20] * 3 + ["i" * 20]), 2) == (0.75, 0.75)
    assert voting.bootstrap_interval(ballots(["r" * 11 + "i" * 9] * 4), 2) == (0.0, 1.0)
    assert voting.bootstrap_interval(ballots(["r-"]), 2) is None


def test_the_classifier_judge_votes_labels_and_abstains():
    system = dj.load_system(lambda x: 20 * x[:, 0, 0] - 10)
    judge = ClassifierJudge(system, make_task("binary"), threshold=0.4, min_margin=1.0)

    def images(*logits):
        return (np.array(logits, "f").reshape(-1, 1, 1, 1) + 10) / 20

    votes = judge.relevance(images(5, 5, 5, -5, -5, 0.5, 5), images(4.5, 3.5, 2, 1, -8, 9, np.nan))
    assert votes == [
        "irrelevant",
        "abstain",
        "relevant",
        "relevant",
        "relevant",
        "abstain",
        "abstain",
    ]
    np.testing.assert_array_equal(judge.label(images(3, -3, 0.5, np.nan)), [1, 0, np.nan, np.nan])


def test_changes_are_put_into_words():
    before = np.full((2, 32, 32, 3), 0.5)
    backdrop, patch, stripes = np.zeros((3, 32, 32, 3))
    backdrop[:] = (0.3, 0.03, -0.3)
    backdrop[6:26, 8:24] = 0
    patch[5:11, 5:11] = 0.3
    stripes[22:27, 12:20:2], stripes[22:27, 13:20:2] = 0.3, -0.3
    described = [
        describe_change(before, before + np.stack([c, -c])) for c in (backdrop, patch, stripes)
    ]
    assert described == [
        "the colour of the backdrop (blue to orange)",
        "the brightness of the upper left",
        "shape or texture in the lower middle",
    ]
