"""Adaptive discriminator augmentation (Karras et al., 2020): blitting, geometry and colour.

Each transform is applied with probability p, with the paper's distributions. All are
differentiable, and p = 0 is exactly the identity.
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates

_LN2 = math.log(2)


class _Draws:
    """Random parameters for one image; each is zero unless its transform is chosen."""

    def __init__(self, key: jax.Array, p: jax.Array) -> None:
        # Drawn at once, because every separate draw is compiled separately.
        self._uniform = iter(jax.random.uniform(key, (48,), minval=1e-6, maxval=1 - 1e-6))
        self._p = p

    def uniform(self, size: int = 1, p: jax.Array | None = None) -> jax.Array:
        """[size] in (-1, 1)."""
        chosen = next(self._uniform) < (self._p if p is None else p)
        return jnp.stack([2 * next(self._uniform) - 1 for _ in range(size)]) * chosen

    def normal(self, size: int = 1) -> jax.Array:
        return math.sqrt(2) * jax.lax.erf_inv(self.uniform(size))

    def sign(self) -> jax.Array:
        return jnp.where(self.uniform()[0] < 0, -1.0, 1.0)


def augment(key: jax.Array, images: jax.Array, p: jax.Array) -> jax.Array:
    """Images [n, h, w, c] in [-1, 1], each with its own random transforms."""

    def one(key: jax.Array, image: jax.Array) -> jax.Array:
        draws = _Draws(key, p)
        return _recolour(_warp(image, draws, p), draws)

    return jax.vmap(one)(jax.random.split(key, len(images)), images)


def _rotated(points: jax.Array, angle: jax.Array) -> jax.Array:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    y, x = points[..., 0], points[..., 1]
    return jnp.stack([cos * y - sin * x, sin * y + cos * x], axis=-1)


def _warp(image: jax.Array, draws: _Draws, p: jax.Array) -> jax.Array:
    size = jnp.array(image.shape[:2], jnp.float32)
    centre = (size - 1) / 2
    # Where each output pixel reads from, so the transforms run in reverse.
    source = jnp.stack(jnp.indices(image.shape[:2]), axis=-1) - centre
    source -= draws.normal(2) * 0.125 * size
    either_rotation = 1 - jnp.sqrt(1 - p)  # so that at least one of the two has chance p
    source = _rotated(source, jnp.pi * draws.uniform(p=either_rotation)[0])
    source *= jnp.exp(0.2 * _LN2 * draws.normal() * jnp.array([1, -1]))
    source = _rotated(source, jnp.pi * draws.uniform(p=either_rotation)[0])
    source *= jnp.exp(0.2 * _LN2 * draws.normal())
    source -= jnp.round(draws.uniform(2) * 0.125 * size)
    source = _rotated(source, jnp.pi / 2 * jnp.floor(2 * draws.uniform()[0]))
    source = source * jnp.stack([jnp.ones(()), draws.sign()]) + centre

    def sample(plane: jax.Array) -> jax.Array:
        return map_coordinates(plane, [source[..., 0], source[..., 1]], order=1, mode="mirror")

    return jax.vmap(sample, in_axes=2, out_axes=2)(image)


def _recolour(image: jax.Array, draws: _Draws) -> jax.Array:
    image = (image + 0.2 * draws.normal()) * jnp.exp(0.5 * _LN2 * draws.normal())
    luma = image.mean(axis=-1, keepdims=True)
    chroma = image - luma
    if image.shape[-1] == 3:
        hue = jnp.pi * draws.uniform()
        sideways = (jnp.roll(chroma, 1, axis=-1) - jnp.roll(chroma, -1, axis=-1)) / math.sqrt(3)
        chroma = (jnp.cos(hue) * chroma + jnp.sin(hue) * sideways) * jnp.exp(_LN2 * draws.normal())
    return luma * draws.sign() + chroma
