"""The learned look and the glare, against cues that NumPy and SciPy have planted."""

import numpy as np
import pytest
from scipy import ndimage

from detect_jax.spaces.photos.glare import learn_glare
from detect_jax.spaces.photos.look import learn_look
from detect_jax.spaces.photos.splitting import cleanest_split
from detect_jax.spaces.photos.statistics import Contrast
from detect_jax.spaces.photos.transports import transport
from tests.spaces.photos.test_families import as_bytes, measured, moved, scenes

SIDE, COUNT = 32, 400
CLASSES = np.arange(COUNT) % 2
CUED = (np.arange(COUNT) % 25 > 1) == CLASSES  # in 92% of the photos it goes with the class


@pytest.fixture(scope="module")
def plain():
    """A bar lies across the first class, and along the second."""
    images = 0.5 * scenes(COUNT, SIDE) + 0.2
    images[CLASSES == 0, 14:18, 6:26] += 0.15
    images[CLASSES == 1, 6:26, 14:18] += 0.15
    return images


def planted(plain, paint):
    return np.where(CUED[:, None, None, None], paint(plain), plain).clip(0, 1)


def banner(images):
    covered = images.copy()
    covered[:, 22:27, 3:20] = (0.9, 0.2, 0.3)
    return covered


def cosine(one, other):
    return np.vdot(one, other) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9)


LOOKS = {
    "a tone curve": lambda x: np.round(5 * x) / 5,
    "a change of colours": lambda x: x.mean(axis=3, keepdims=True) * (1.2, 1.0, 0.7),
    "a filter": lambda x: ndimage.uniform_filter1d(x, 5, axis=2),
    "an overlay": banner,
    "coarse pixels": lambda x: x[:, 1::4, 1::4].repeat(4, axis=1).repeat(4, axis=2),
}


@pytest.mark.slow
@pytest.mark.parametrize("title", LOOKS)
def test_a_look_is_told_apart_named_and_made_in_unseen_photos(plain, title):
    images = planted(plain, LOOKS[title])
    look = learn_look(as_bytes(images[:300]), CLASSES[:300])
    assert look.wordings[0].title.startswith(title)
    is_high = measured(look, images[300:])[:, 0] > 0.5
    way = 1 if is_high[CUED[300:]].all() else -1
    assert (is_high == (CUED[300:] == (way > 0))).all()
    bare = plain[300:316]
    assert cosine(moved(look, bare, way) - bare, LOOKS[title](bare) - bare) > 0.6
    np.testing.assert_allclose(moved(look, bare, 0), bare, atol=1e-6)


def test_a_grain_is_made_as_strong_as_it_is(plain):
    noise = np.random.default_rng(0).normal(0, 0.06, plain.shape)
    look = learn_look(as_bytes(planted(plain, lambda x: x + noise)), CLASSES)
    way = 1 if measured(look, plain[:8]).mean() < 0.5 else -1
    assert look.wordings[0].title == "a grain"
    assert (moved(look, plain[:8], way) - plain[:8]).std() == pytest.approx(0.06, rel=0.2)


def test_a_look_of_a_whole_class_is_kept_though_no_edit_makes_it(plain, monkeypatch):
    monkeypatch.setattr(Contrast, "closed_by", lambda *_: 0.5)
    images = np.where(CLASSES[:, None, None, None], banner(plain), plain)
    look = learn_look(as_bytes(images), CLASSES)
    assert not look.wordings[0].edits
    assert np.mean((measured(look, images)[:, 0] > 0.5) == CLASSES) in (0, 1)


def test_no_edit_draws_the_object_and_one_class_has_no_look(plain):
    assert not learn_look(as_bytes(plain), CLASSES).wordings[0].edits
    assert learn_look(as_bytes(planted(plain, banner)), np.zeros(COUNT, int)) is None


def test_a_cue_is_preferred_to_classes_that_are_as_far_apart():
    random = np.random.default_rng(0)
    found = random.normal(size=(COUNT, 40))
    found[:, 0] += 8 * CLASSES
    found[:, 1] += 8 * CUED
    split = cleanest_split(found, CLASSES)
    assert split.leaps and np.isin(np.mean(split.is_high == CUED), (0, 1))
    scores = found @ split.weights + split.offset
    assert np.median(scores[split.is_high]) == pytest.approx(1, abs=0.1)
    assert cleanest_split(random.normal(size=(COUNT, 40)), CLASSES) is None


def test_a_contrast_leaves_out_what_the_classes_differ_in():
    found = np.random.default_rng(0).normal(size=(COUNT, 2)) + 10 * np.c_[CLASSES, CUED]
    contrast = Contrast.of(found, CUED, CLASSES)
    assert contrast.difference == pytest.approx([0, 10], abs=0.6)
    assert contrast.closed_by(np.array([0, 5])) == pytest.approx(0.75, abs=0.03)
    assert abs(contrast.cosine(np.array([1, 0]))) < 0.1


def test_a_transport_without_parts_changes_nothing():
    photo = scenes(1, 20)[0, :17, :, :1]
    np.testing.assert_allclose(transport(photo.shape, {})(photo), photo, atol=1e-6)


def with_spots(images, middles):
    apart = np.indices((SIDE, SIDE)).transpose(1, 2, 0) - middles[:, None, None]
    opacity = 0.9 * np.exp(-np.square(apart).sum(axis=3, keepdims=True) / (2 * 2.2**2))
    return images + opacity * (1 - images)


def test_glare_is_learned_only_if_it_moves_about(plain):
    middles = np.random.default_rng(0).uniform(5, 27, (COUNT, 2))
    images = planted(plain, lambda x: with_spots(x, middles))
    glare = learn_glare(as_bytes(images), CLASSES)
    bare, spotted = plain[:16], with_spots(plain[:16], middles[:16])
    assert measured(glare, moved(glare, bare, 1)).min() > measured(glare, bare).max()
    assert cosine(moved(glare, spotted, -0.8) - spotted, bare - spotted) > 0.8
    still = planted(plain, lambda x: with_spots(x, np.full((COUNT, 2), 9)))
    assert learn_glare(as_bytes(still), CLASSES) is None
    assert learn_glare(as_bytes(plain), CLASSES) is None
