"""The rules of the verdict, row by row, and their error rate in simulated worlds."""

import numpy as np
import pytest

from benchmarks import error_rate
from benchmarks.error_rate import World
from detect_jax.auditing import rules
from detect_jax.auditing.rules import Effect, Labels
from detect_jax.auditing.statistics import Interval
from detect_jax.spaces.photos.family import Place

LARGE, WIDE, SMALL = Interval(0.4, 0.3, 0.5), Interval(0.4, -0.1, 0.9), Interval(0.05, 0.01, 0.1)


@pytest.mark.parametrize(
    ("edited", "observed", "is_edit_enough", "expected"),
    [
        (LARGE, Interval(0.2, 0.05, 0.35), False, "shown"),
        (None, LARGE, False, "shown"),
        (LARGE, None, True, "shown"),
        (LARGE, None, False, "open"),
        (LARGE, WIDE, False, "open"),
        (WIDE, None, True, "open"),
        (None, Interval(0.2, 0.05, 0.35), True, "open"),
        (None, Interval(0.1, 0.05, 0.14), True, "open"),
        (LARGE, Interval(0.1, 0.05, 0.14), False, "shown"),
        (WIDE, Interval(0.1, 0.05, 0.14), False, "cleared"),
        (None, None, True, "open"),
        (LARGE, SMALL, True, "cleared"),
        (SMALL, WIDE, False, "cleared"),
    ],
)
def test_only_bounds_show_or_clear_a_cue(edited, observed, is_edit_enough, expected):
    assert rules.reliance(Effect(edited, observed, spread=0.3), 0.15, is_edit_enough) == expected


def test_photos_do_not_clear_what_a_swap_of_real_pixels_may_show():
    def of(edited):
        return rules.reliance(Effect(edited, SMALL, spread=0.3), 0.15, True, rules.Edit.REAL)

    assert (of(LARGE), of(WIDE), of(WIDE._replace(value=0.1))) == ("open", "open", "cleared")


TIED, LOOSE = Labels((100, 100, 0, 0), (0, 0), 9), Labels((90, 90, 10, 10), (1, 1), 9)
GRADED = LOOSE._replace(between=(15, 15), separation=4)


@pytest.mark.parametrize(
    ("place", "labels", "votes", "expected"),
    [
        (Place.SURROUNDINGS, TIED, [], "irrelevant"),
        (Place.IMAGE, TIED, [], "open"),
        (Place.IMAGE, LOOSE, ["relevant"] * 9, "irrelevant"),
        (Place.SUBJECT, LOOSE, [], "irrelevant"),
        (Place.SUBJECT, LOOSE._replace(between=(15, 15)), [], "open"),
        (Place.SUBJECT, LOOSE._replace(separation=2), [], "relevant"),
        (Place.SUBJECT, None, ["relevant"] * 3, "relevant"),
        (Place.IMAGE, None, ["relevant"] * 9, "open"),
        (Place.SUBJECT, None, ["irrelevant"] * 4 + ["relevant"], "irrelevant"),
        (Place.SUBJECT, None, ["irrelevant"] * 3 + ["relevant"] * 2, "open"),
    ],
)
def test_relevance_goes_by_place_labels_and_votes(place, labels, votes, expected):
    assert rules.relevance(place, labels, votes, np.nan) == expected


@pytest.mark.parametrize(
    ("place", "labels", "followed", "expected"),
    [
        (Place.PART, GRADED, 0.2, "irrelevant"),
        (Place.PART, GRADED._replace(separation=2.6), 0.2, "open"),
        (Place.PART, GRADED, 0.4, "open"),
        (Place.PART, GRADED._replace(cells=(160, 350, 176, 0)), 0.2, "open"),
        (Place.PART, GRADED._replace(cells=(160, 700, 176, 4)), 0.2, "open"),
        (Place.PART, GRADED._replace(separation=5), 0.4, "irrelevant"),
        (Place.PART, GRADED._replace(separation=5), 0.6, "open"),
        (Place.PART, GRADED, 1.0, "relevant"),
        (Place.PART, GRADED, np.nan, "open"),
        (Place.PART, TIED, 0.2, "open"),
        (Place.PART, LOOSE, np.nan, "irrelevant"),
        (Place.PART, LOOSE, 1.0, "open"),
        (Place.SURROUNDINGS, TIED, 1.0, "open"),
        (Place.SURROUNDINGS, LOOSE, 1.0, "irrelevant"),
        (Place.SUBJECT, TIED, 1.0, "relevant"),
    ],
)
def test_the_class_names_never_excuse_a_cue_that_the_labels_contradict(
    place, labels, followed, expected
):
    assert rules.relevance(place, labels, [], followed) == expected


def test_an_edit_that_fails_to_draw_its_cue_does_not_clear_it():
    edits = (rules.Edit.DRAWN, rules.Edit.ROUGH)
    verdicts = [rules.reliance(Effect(SMALL, LARGE, 0.3), 0.15, False, x) for x in edits]
    assert verdicts == ["cleared", "open"]


@pytest.mark.parametrize(
    ("edited", "observed", "expected"),
    [
        (Interval(0.1, 0.06, 0.14), LARGE, "shown"),
        (Interval(0.0, -0.03, 0.03), LARGE, "open"),
        (LARGE, Interval(0.2, 0.05, 0.35), "shown"),
        (LARGE, Interval(0.2, -0.05, 0.45), "open"),
        (Interval(0.0, -0.03, 0.03), Interval(0.1, -0.1, 0.3), "cleared"),
    ],
)
def test_a_generator_confirms_what_photos_show_and_never_clears_it(edited, observed, expected):
    effect = Effect(edited, observed, 0.3)
    assert rules.reliance(effect, 0.15, False, rules.Edit.GENERATED) == expected


def test_a_model_that_knows_its_photos_by_heart_is_not_cleared_by_them():
    assert (
        rules.reliance(Effect(None, Interval(0.1, 0.07, 0.13), spread=0.05), 0.15, False) == "shown"
    )


def test_missing_evidence_clears_no_model_and_hides_no_shortcut():
    assert rules.level(["relevant", "cleared"], rules.missing_evidence(200, 0, 0.0)) == "sound"
    assert rules.level(["unknown", "cleared"], []) == "unsure"
    for lacking in ((None, 0, 0.0), (79, 0, 0.0), (200, 1, 0.0), (200, 0, 0.02)):
        assert len(missing := rules.missing_evidence(*lacking)) == 1
        assert (rules.level([], missing), rules.level(["spurious"], missing)) == (
            "unsure",
            "shortcut",
        )


def test_the_candidates_share_one_risk():
    risks = rules.shares_of_risk([0, 0, 0, 1, 2, 2])
    assert risks.sum() == pytest.approx(0.05) and risks[0] > risks[3] > risks[2]


@pytest.mark.parametrize(
    "world", [World(1, 200, 0.95), World(4, 200, 0.5), World(8, 2000, 0.95, edit=None)]
)
def test_cues_without_a_true_effect_are_seldom_accused(world):
    assert error_rate.rate(world, 100) <= 0.05


@pytest.mark.parametrize("world", [World(4, 600, 0.9, 0.4), World(1, 200, 1.0, 0.4)])
def test_a_true_effect_is_shown_among_them(world):
    assert sum(error_rate.accused(world, seed) == [0] for seed in range(20)) >= 18
