import jax
import numpy as np
import pytest
from scipy import special, stats

from detect_jax.models.pixelcnn import PixelCnn, PixelCnnSpec, log_probability


@pytest.mark.parametrize("shape", [(5, 6, 3), pytest.param((17, 18, 1), marks=pytest.mark.slow)])
def test_pixelcnn_sees_only_earlier_pixels(shape):
    network, pixels = PixelCnn(PixelCnnSpec(shape, 1, 4, 2)), shape[0] * shape[1]
    images = np.tile(
        np.random.default_rng(0).uniform(-1, 1, shape).astype("f"), (pixels + 1, 1, 1, 1)
    )
    images.reshape(pixels + 1, pixels, -1)[np.arange(pixels), np.arange(pixels)] += 5
    mixtures = np.asarray(jax.jit(lambda net, x: net(x))(network, images)).reshape(
        pixels + 1, pixels, -1
    )
    moved = np.abs(mixtures[:-1] - mixtures[-1]).max(axis=2) > 1e-6  # [changed, affected]
    assert not np.tril(moved).any()
    assert np.diag(moved, shape[1]).all() and np.diag(moved, 1).mean() > 0.8


def test_the_logistic_mixture_is_a_distribution():
    random, levels = np.random.default_rng(0), np.linspace(-1, 1, 256, dtype="f")
    mixture = random.normal(size=(3, 10)).astype("f") - [0, 0, 0, 0, 2, 2, 2, 0, 0, 0]
    red, edges = (
        (mixture[:, 1], np.exp(mixture[:, 4])),
        np.r_[-np.inf, levels[1:] - 1 / 255, np.inf],
    )
    weights, chance = special.softmax(mixture[:, 0]), jax.jit(log_probability)
    expected = np.diff(stats.logistic.cdf(edges[:, None], *red), axis=0)
    grey = np.exp(chance(levels[:, None], mixture[:, [0, 1, 4]]))
    np.testing.assert_allclose(grey, expected @ weights, rtol=1e-3)
    # Summed over green and blue, a colour's chance is that of its red.
    colours = np.stack(np.meshgrid(levels[100], levels, levels), axis=-1).reshape(-1, 3)
    assert np.exp(chance(colours, mixture)).sum() == pytest.approx(grey[100], rel=1e-3)
