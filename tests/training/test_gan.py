import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import detect_jax as dj
from detect_jax.models.weights import weights_of
from detect_jax.spaces.stylegan2.reader import load_discriminator
from detect_jax.training import gan_losses
from detect_jax.training.augment import augment
from tests.training.bars import gan_config

KEY = jax.random.key(0)


def same_weights(a, b, atol=0.0):
    return all(np.allclose(x, weights_of(b)[name], 0, atol) for name, x in weights_of(a).items())


@pytest.mark.slow
def test_a_generator_learns_resumes_exactly_and_fine_tunes(bars, tmp_path, caplog):
    start = dj.run(gan_config(bars, 24), tmp_path / "resumed")
    summary = dj.run(gan_config(bars, 6400), tmp_path / "whole")
    assert summary["quality"] < start["quality"] / 2 and len(summary["history"]) == 4
    assert summary["history"][-1]["augment_p"] > 0
    assert Image.open(tmp_path / "whole" / summary["history"][-1]["samples"]).size == (128, 64)
    generator = dj.load_generator(tmp_path / "whole/generator")
    z = np.random.default_rng(0).standard_normal((32, 8))
    red = [generator.synthesize(generator.styles(z, 1.0, [label] * 32))[..., 0] for label in (0, 1)]
    assert (
        red[0][:, :, :4].mean() > red[0][:, :, 4:].mean()
        and red[1][:, :, :4].mean() < red[1][:, :, 4:].mean()
    )

    dj.run(gan_config(bars, 160), tmp_path / "resumed")
    dj.run(gan_config(bars, 160), tmp_path / "unbroken")
    assert same_weights(
        *(dj.load_generator(tmp_path / n / "generator") for n in ("resumed", "unbroken"))
    )

    tuning = gan_config(bars, 8, generator={"path": tmp_path / "whole/generator"})
    assert dj.run(tuning, tmp_path / "tuned")["quality"] == pytest.approx(
        summary["quality"], rel=0.1
    )
    assert same_weights(
        *(load_discriminator(tmp_path / n / "generator") for n in ("tuned", "whole")), atol=0.03
    )
    assert "discriminator" not in caplog.text
    dj.save_generator(generator, tmp_path / "alone")
    dj.run(gan_config(bars, 8, generator={"path": tmp_path / "alone"}), tmp_path / "fresh")
    assert "has no discriminator" in caplog.text


def test_regularisers_on_linear_maps():
    slope = np.random.default_rng(0).standard_normal((4, 4, 3), np.float32)
    penalty = gan_losses.r1_penalty(
        lambda x: (x * slope).sum(axis=(1, 2, 3)), jnp.ones((2, 4, 4, 3))
    )
    assert penalty == pytest.approx(np.sum(slope**2) / 2)
    # An image that is three times W: each of the 2 layers gets 9 * (32 unit normals / 16 pixels).
    lengths = gan_losses.path_lengths(
        KEY, lambda w: 3 * w.reshape(-1, 4, 4, 4), jnp.ones((2000, 2, 32))
    )
    assert np.mean(lengths**2) == pytest.approx(18, rel=0.03)
    assert gan_losses.discriminator_loss(jnp.zeros(1), jnp.zeros(1)) == pytest.approx(2 * np.log(2))


def test_style_mixing_switches_once_in_the_given_share():
    ws = np.asarray(
        gan_losses.mixed_styles(KEY, jnp.zeros((2000, 1)), jnp.ones((2000, 1)), 6, 0.9)
    )[..., 0]
    assert (np.diff(ws) >= 0).all() and not ws[:, 0].any()
    assert ws[:, -1].mean() == pytest.approx(0.9, abs=0.03)


def test_augmentation_is_the_identity_at_zero_and_follows_p():
    images = np.random.default_rng(0).uniform(-1, 1, (2000, 8, 8, 3)).astype("f")
    augmented = jax.jit(augment)
    np.testing.assert_allclose(augmented(KEY, images, 0.0), images, atol=1e-5)

    def untouched(p):
        return np.mean(np.abs(augmented(KEY, images, p) - images).max(axis=(1, 2, 3)) < 1e-4)

    # Of the twelve transforms, the flips and whole-pixel moves sometimes draw the identity.
    assert untouched(0.1) == pytest.approx(0.9**8 * 0.95**2 * 0.925**2, abs=0.04)
    assert untouched(1.0) == 0
