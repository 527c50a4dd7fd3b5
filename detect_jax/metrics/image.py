"""How far an edited image is from its original (paper, 5.2)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from detect_jax.core.batches import images_per_batch, map_in_batches

# Wang, Simoncelli and Bovik (2003).
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_WINDOW, _SIGMA = 11, 1.5
_LUMINANCE, _CONTRAST = 0.01**2, 0.03**2


def image_distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The L2 distance of [n, h, w, c] images in [0, 1], over that of black from white."""
    return np.sqrt(np.mean(np.square(a - b), axis=(1, 2, 3)))


def ms_ssim(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """MS-SSIM [n] of [n, h, w, c] images in [0, 1].

    Five scales need 161 px. Smaller images use the scales that fit, with the weights rescaled.
    """
    return map_in_batches(_ms_ssim, images_per_batch(a.shape[1:]), a, b)


@jax.jit
def _ms_ssim(a: jax.Array, b: jax.Array) -> jax.Array:
    a, b = (x.transpose(0, 3, 1, 2) for x in (a, b))
    side = min(a.shape[2:])
    scales = max(sum(side > (_WINDOW - 1) << level for level in range(5)), 1)
    weights = np.array(_SCALE_WEIGHTS[:scales]) * sum(_SCALE_WEIGHTS) / sum(_SCALE_WEIGHTS[:scales])
    product = jnp.ones(a.shape[:2])
    for level, weight in enumerate(weights):
        mean_a, mean_b, squares, cross = _local_mean(jnp.stack([a, b, a * a + b * b, a * b]))
        covariance, power = cross - mean_a * mean_b, mean_a**2 + mean_b**2
        similarity = (2 * covariance + _CONTRAST) / (squares - power + _CONTRAST)
        if level == scales - 1:
            similarity *= (2 * mean_a * mean_b + _LUMINANCE) / (power + _LUMINANCE)
        product *= jnp.maximum(similarity.mean(axis=(2, 3)), 0) ** float(weight)
        a, b = _halve(a), _halve(b)
    return product.mean(axis=1)


def _local_mean(x: jax.Array) -> jax.Array:
    for axis in (-2, -1):
        size = min(_WINDOW, x.shape[axis])
        taps = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * _SIGMA**2))
        x = lax.optimization_barrier(x)  # fused, each pass would be redone for every tap
        length = x.shape[axis] - size + 1
        shifted = [lax.slice_in_dim(x, k, k + length, axis=axis) for k in range(size)]
        terms = [float(tap) * part for tap, part in zip(taps / taps.sum(), shifted, strict=True)]
        x = sum(terms[1:], terms[0])
    return x


def _halve(x: jax.Array) -> jax.Array:
    x = jnp.pad(x, ((0, 0), (0, 0), (x.shape[2] % 2, 0), (x.shape[3] % 2, 0)))
    return (x[..., ::2, ::2] + x[..., 1::2, ::2] + x[..., ::2, 1::2] + x[..., 1::2, 1::2]) / 4


def difference_mask(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[h, w, 3], brighter where more changed, and white at the largest change."""
    change = np.abs(after - before).mean(axis=2, keepdims=True)
    return np.clip(3 * change / max(change.max(), 1 / 255) - np.arange(3), 0, 1)
