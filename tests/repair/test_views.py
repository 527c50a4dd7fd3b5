import types

import numpy as np
import pytest

from detect_jax.repair import groups
from detect_jax.repair.cues import ScoredCue
from detect_jax.repair.examples import Examples, Kind, joined
from detect_jax.repair.recipes import mixture_of
from detect_jax.repair.views import count_views, views
from detect_jax.spaces.photos.sample import Sample

ROWS = np.arange(100)
LABELS = ROWS % 2
SIDES = np.where((ROWS < 10) != LABELS, 1, -1)[:, None]  # the first ten go against their label
PIXELS = np.broadcast_to(8 * np.arange(24, dtype="u1")[:, None], (100, 16, 24, 3))


class Photos(types.SimpleNamespace):
    labels, sides = LABELS, SIDES

    def __len__(self):
        return len(ROWS)

    def chunks(self, rows):
        return [rows] * bool(len(rows))

    def read(self, rows):
        return rows, Sample(PIXELS[rows])


SCORED = Photos(cues=[ScoredCue("a hat", {}, {}, 1, None)])


@pytest.mark.parametrize("mirrors", [True, False])
def test_rare_photos_are_cropped_and_nothing_is_mirrored_unless_it_may_be(mirrors):
    examples, images = zip(*views(SCORED, np.ones(100), mirrors, True), strict=True)
    examples, images = joined(examples), np.concatenate(images).astype(int)
    assert len(images) == count_views(SCORED, mirrors, True) == 80 + 100 * mirrors
    assert set(examples.sources[examples.are(Kind.CROPPED)]) == set(range(10))
    spans = images[:, 0, -1, 0] - images[:, 0, 0, 0]
    assert (spans[examples.are(Kind.MIRRORED)] == -184).all() and (spans < 0).any() == mirrors
    assert 0.78 * 184 < np.abs(spans).min() < 0.9 * 184


def test_a_channels_cue_gets_no_views():
    assert not list(views(Photos(cues=[object()]), np.ones(100), True, True))


def test_views_share_a_photos_weight_and_only_a_cue_without_edits_gives_head_starts():
    plain = Examples(0 * ROWS, LABELS, SIDES, ROWS, np.ones(100))
    examples = joined([plain, *(x for x, _ in views(SCORED, np.ones(100), True, True))])
    mixture = mixture_of("groups", examples)
    shares = np.bincount(2 * examples.labels + (examples.sides[:, 0] > 0), mixture.chances)
    np.testing.assert_allclose(shares, 25)
    np.testing.assert_array_equal(mixture.head_starts < 0, examples.sources < 10)
    edits = plain._replace(kinds=np.full(100, Kind.EDITED), sides=-SIDES)
    for data in ("mixed", "unchanged"):
        assert not mixture_of(data, joined([examples, edits])).head_starts.any()


def test_a_cue_that_says_nothing_of_the_label_is_neither_usual_nor_rare():
    sides = np.where(ROWS % 4 < 2, 1, -1)[:, None]
    np.testing.assert_allclose(groups.usualness(LABELS, sides, np.ones(100)), 0, atol=1e-9)
