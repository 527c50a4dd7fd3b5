"""Photos as an edit space: what spaces/base.py promises, and that steps stay within real photos."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import detect_jax as dj
from detect_jax.core.store import RunStore
from detect_jax.spaces.base import BoundedSpace
from detect_jax.spaces.photos import learning
from detect_jax.spaces.photos.editing import measured
from detect_jax.spaces.photos.family import Scale
from detect_jax.spaces.photos.learning import Channels, photo_space
from tests import bars, toys

SETTINGS = Channels(components=6, marks=0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return RunStore(tmp_path_factory.mktemp("space"))


@pytest.fixture(scope="module")
def space(store):
    return photo_space(bars.dataset(*bars.photos()[:2]), SETTINGS, store)


def to_each_end(space, seeds):
    limits = space.limits(seeds)
    seed, channel, _ = (each.ravel() for each in np.indices(limits.shape))
    return dj.Edits(seed, channel, limits.ravel())


def test_a_step_of_zero_gives_the_photo_back(space):
    assert isinstance(space, BoundedSpace) and space.styles(np.arange(0)).shape[0] == 0
    count, photo = space.channels.channels, space.dataset.pixels[3] / 255
    edits = dj.Edits(np.zeros(count, int), np.arange(count), np.zeros(count))
    images = dj.Prober(space).render(space.styles(np.array([3])), edits)
    np.testing.assert_allclose(images, np.broadcast_to(photo, images.shape), atol=1e-6)


def test_edits_reach_towards_what_real_photos_show_and_no_further(space):
    seeds, count = np.arange(6), space.channels.channels
    edits = to_each_end(space, seeds)
    images = dj.Prober(space).render(space.styles(seeds), edits)
    after = measured(space.editor, np.round(255 * images).astype(np.uint8))
    after = after[np.arange(len(after)), edits.channel].reshape(-1, count, 2)
    real = measured(space.editor, space.dataset.pixels)
    slack, now = 0.25 * np.ptp(real, axis=0), real[seeds]
    assert (after[..., 0] > real.min(axis=0) - slack).all()
    assert (after[..., 1] < real.max(axis=0) + slack).all()
    assert (after[..., 0] < now + slack / 5).all() and (after[..., 1] > now - slack / 5).all()
    spanned = np.ptp(after, axis=2).mean(axis=0) / np.ptp(space.ends, axis=2).mean(axis=0)
    assert np.median(spanned[space.editor.scales == Scale.CURVED]) > 0.85


@pytest.mark.slow
def test_the_fast_path_draws_what_the_plain_one_does_and_lowers_for_accelerators(space):
    styles, edits = space.styles(np.arange(2)), to_each_end(space, np.arange(2))
    fast, plain = (
        dj.Prober(space, fast=f, batch_size=5).render(styles, edits) for f in (True, False)
    )
    toys.assert_close(fast, plain)
    renderer, rows = jax.tree.map(jnp.asarray, space.renderer("cuda", True)), np.zeros(2, np.int32)

    def edit(styles, channel):
        return renderer.edit(
            renderer.remember(styles), dj.Edits(rows, channel, rows + 0.5), "bfloat16"
        )

    exported = jax.export.export(jax.jit(edit), platforms=["cuda", "tpu"])(styles, rows)
    assert [(x.shape, x.dtype) for x in exported.out_avals] == [
        ((2, *space.image_shape), "float32")
    ]


def test_what_was_learned_is_read_back_and_belongs_to_its_photos(space, store, monkeypatch):
    images, labels, _ = bars.photos()
    images[7, 0, 0, 0] += 1
    assert bars.dataset(images, labels).fingerprint() != space.dataset.fingerprint()
    monkeypatch.setattr(learning, "learn_components", None)
    assert photo_space(space.dataset, SETTINGS, store).fingerprint() == space.fingerprint()
    (path,) = (store.path / "channels").iterdir()
    content = path.read_bytes()
    for changed, message in (
        (content[:99], "damaged"),
        (content.replace(b'"ends"', b'"sned"'), "damaged"),
        (content.replace(b'version":"2', b'version":"9'), "Upgrade"),
    ):
        path.write_bytes(changed)
        with pytest.raises(dj.InputError, match=message):
            photo_space(space.dataset, SETTINGS, store)
