from types import SimpleNamespace

import numpy as np
import pytest

from detect_jax.repair.automatic import may_have_gained
from detect_jax.repair.examples import Examples, Kind
from detect_jax.repair.recipes import Choice, Recipe, Tried, best_of, without_swaps
from detect_jax.repair.scoring import Scorer
from detect_jax.repair.tuning import jittered


@pytest.mark.parametrize(
    ("scores", "refused", "chosen"),
    [
        ((0.8, 0.94, 0.9), (), "all"),
        ((0.8, 0.94, 0.85), (), "late"),
        ((0.8, 0.7, 0.99), ("all",), "head"),
        ((0.9, 0.7, 0.6), ("head", "late", "all"), "head"),
    ],
)
def test_a_shallower_recipe_has_to_be_clearly_better(scores, refused, chosen):
    assert choice(scores, refused, 4000) == chosen


def test_a_few_images_choose_no_recipe():
    assert choice((1.0, 0.9, 0.9), (), 4000) == "head" and choice((1.0, 0.5, 0.5), (), 40) == "all"


def choice(scores, refused, count):
    rows = np.arange(count)
    sides = np.where(rows % 4 < 2, 1, -1)[:, None]
    scorer = Scorer(Examples(0 * rows, rows % 2, sides, rows, 1 + 0 * rows), [1])
    tried = []
    for layers, share in zip(("head", "late", "all"), scores, strict=True):
        hits = rows < int(share * count)
        figures = {"score": scorer.score(hits), "refused": layers in refused}
        tried.append(Tried(Recipe(layers, "mixed"), {}, figures, hits))
    return best_of(tried, scorer).recipe.layers


@pytest.mark.parametrize(
    ("control", "unswapped", "is_dropped"),
    [(0.8, 0.95, True), (0.8, 0.8, False), (0.8, 0.6, False), (0.5, 0.95, False)],
    ids=["they harm", "nothing tells", "they help", "they beat the control"],
)
def test_swaps_are_dropped_only_where_real_photos_show_harm(control, unswapped, is_dropped):
    rows = np.arange(800)
    kinds = np.where(rows % 8 < 4, Kind.PHOTO, Kind.EDITED)
    examples = Examples(kinds, rows % 2, np.where(rows % 4 < 2, 1, -1)[:, None], rows, 1 + 0 * rows)
    real = examples.are(Kind.PHOTO)

    def tried(share, kept=slice(None)):
        return Tried(Recipe("head", "mixed"), {}, {}, (rows < share * len(rows))[kept])

    other = Choice([], tried(unswapped, real), tried(control, real))
    trials = SimpleNamespace(
        scorer=Scorer(examples, [1]),
        validation=SimpleNamespace(examples=examples),
        real=lambda: SimpleNamespace(scorer=Scorer(examples.rows(real), [1]), choice=lambda: other),
    )
    found = without_swaps(trials, Choice([], tried(0.8), tried(control)))
    assert found is (other if is_dropped else None)


@pytest.mark.parametrize(
    ("unbeaten", "most", "is_unseen", "is_offered"),
    [
        (["control"], 0.1, True, True),
        (["control"], -0.1, True, False),
        (["before"], 0.1, False, True),
        (["before"], 0.1, True, False),
        (["before", "control"], 0.1, False, False),
    ],
)
def test_a_model_is_offered_if_it_beats_one_rival_and_may_beat_the_other(
    unbeaten, most, is_unseen, is_offered
):
    gains = {side: [most - 0.1, most - 0.2, most] for side in unbeaten}
    assert may_have_gained(unbeaten, gains, is_unseen) == is_offered


@pytest.mark.parametrize("paired", [0, 16])
def test_images_move_by_a_share_of_each_side_and_pairs_move_alike(paired):
    images = np.zeros((200, 32, 64, 1), np.uint8)
    images[:, 10, 20] = 255
    moved = jittered(images, paired, np.random.default_rng(0))
    _, rows, columns, _ = np.nonzero(moved)
    assert moved.shape == images.shape
    assert set(rows) == {9, 10, 11} and set(columns) == set(range(18, 23))
    assert (moved[:16] == moved[::-1][:16]).all() == bool(paired)
