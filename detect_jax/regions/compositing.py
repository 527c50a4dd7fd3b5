"""Cuts regions out of photos along their edges, and closes the holes. All of it runs on the device.

A photo is [h, w, c] in [0, 1], a mask [h, w, 1], and a map [rows, columns] with a share for each
patch. A map of the photo's own size is exact, and is taken as it is.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.spaces.photos.filters import blurred, coordinates, inpainted, to_ycc
from detect_jax.systems.resize import resize

_SAMPLED, _REFINED, _PLANNED = 20, 48, 32  # sides at which the steps work
_COLOUR = np.array([1 / 0.09, 1 / 0.025, 1 / 0.025], np.float32)  # a shadow changes only luma
_REACH = 0.3  # of half a side: how far a colour speaks for its region
_ROUNDS, _STRIPS = 3, 12
# Sideways first, since a scene is much the same at one height.
_SHIFTS = np.array(list(itertools.product((0, -3, 3, -7, 7, -12, 12), range(-20, 21, 4))))


def mask_of(photo: jax.Array, shares: jax.Array) -> jax.Array:
    """The map, with its outline moved to the photo's edges by mean-field steps of a dense CRF."""
    if shares.shape == photo.shape[:2]:
        return blurred(shares[..., None], len(photo) / 250)

    def at(side: int) -> tuple[jax.Array, jax.Array]:
        small = _resized(photo, (side, side))
        places = np.concatenate(coordinates(small), axis=2) / _REACH
        looks = jnp.concatenate([to_ycc(small) * _COLOUR[: photo.shape[2]], places], axis=2)
        prior = jnp.clip(_resized(shares[..., None], (side, side)), 0.01, 0.99).ravel()
        return looks.reshape(side * side, -1), jax.scipy.special.logit(prior)

    def kernel(looks: jax.Array) -> jax.Array:
        """[samples, pixels]."""
        # Less each pixel's own square, which cancels in `odds`.
        logits = samples @ looks.T - jnp.square(samples).sum(axis=1, keepdims=True) / 2
        # Weights in the subnormal range are slow, and count for nothing.
        return jnp.exp(jnp.maximum(logits - logits.max(axis=0), -30))

    def odds(prior: jax.Array, weights: jax.Array) -> jax.Array:
        inside, total = jnp.stack([belief, jnp.ones_like(belief)]) @ weights
        return prior + 4 * (2 * inside / total - 1)

    (samples, prior), (pixels, fine_prior) = at(_SAMPLED), at(_REFINED)
    belief, near = jax.nn.sigmoid(prior), kernel(samples)
    for _ in range(_ROUNDS):
        belief = jax.nn.sigmoid(odds(prior, near))
    # In strips, whose kernels stay in the cache.
    strips = jax.tree.map(lambda x: x.reshape(_STRIPS, -1, *x.shape[1:]), (fine_prior, pixels))
    fine = jax.lax.map(lambda x: odds(x[0], kernel(x[1])), strips).reshape(_REFINED, _REFINED, 1)
    return jax.nn.sigmoid(3 * _resized(blurred(fine, 0.6), photo.shape[:2]))


def widened(shares: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """A mask that surely covers the map's region, since a sliver of an object still tells."""
    if shares.shape == size[:2]:
        return jnp.clip(14 * blurred(shares[..., None], size[0] / 80) - 0.7, 0, 1)
    return jnp.clip(14 * _resized(blurred(shares[..., None], 0.45), size[:2]) - 0.7, 0, 1)


def filled(photo: jax.Array, hole: jax.Array, usable: jax.Array) -> jax.Array:
    """With the `hole` copied from where the photo is `usable`, in a few large pieces."""
    out, scale = photo, np.array(photo.shape[:2]) / _PLANNED
    small = _resized(usable, (_PLANNED, _PLANNED))
    offers = jax.vmap(shifted, (None, 0))(small, _SHIFTS)
    cost = 1 + np.abs(_SHIFTS) @ (0.1, 0.01)
    for _ in range(_ROUNDS):
        gains = jnp.tensordot(offers, _resized(hole, (_PLANNED, _PLANNED)), 3) / cost
        shift = jnp.asarray(np.round(_SHIFTS * scale), int)[gains.argmax()]
        piece = jnp.minimum(hole, _feathered(shifted(usable, shift)))
        out += piece * (shifted(photo, shift) - photo)
        hole -= piece
    # What is left of the hole still holds the photo, which must not show through.
    known = (out - hole * photo) / jnp.maximum(1 - hole, 1e-3)
    return inpainted(jnp.clip(known, 0, 1), hole)


def shifted(image: jax.Array, shift: jax.Array | np.ndarray) -> jax.Array:
    """By whole pixels down and to the right, with zeros moving in."""
    rows, columns = (jnp.arange(side) - shift[axis] for axis, side in enumerate(image.shape[:2]))
    inside = ((rows >= 0) & (rows < len(rows)))[:, None] & (columns >= 0) & (columns < len(columns))
    return jnp.roll(image, shift, (0, 1)) * inside[..., None]


def _feathered(mask: jax.Array) -> jax.Array:
    """It fades inside its outline, so that nothing from beyond shows."""
    return jnp.clip(2 * blurred(mask, len(mask) / 50) - 1, 0, 1) * mask


def _resized(image: jax.Array, size: tuple[int, ...]) -> jax.Array:
    return resize(image[None], (size[0], size[1]), "bilinear", True)[0]
