"""Where the object sits, how large and how tilted it is, and how heavy its lines are.

These are read off the moments of whatever stands out from the photo's rim.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.ndimage import map_coordinates

from detect_jax.spaces.photos.family import Place, Wording
from detect_jax.spaces.photos.filters import Image, coordinates, luma, mean_over, smoothed
from detect_jax.spaces.photos.operators import Operator

# What an amount of 1 does: no more than usual augmentations, which are taken to keep a label.
_SHIFT, _ZOOM, _TURN = 0.1, 1.25, np.radians(20)  # the shift is a share of the side
_LINE = 1 / 64  # of the side: how far a line's edges move, and at least a pixel
_RIM = 0.85
_FAINT = 0.05  # a difference of colour that may be noise or shading


def _standing_out(photo: Image) -> Image:
    """[h, w, c]: each pixel's difference from the rim's colour."""
    y, x = coordinates(photo)
    return photo - mean_over(photo, np.maximum(np.abs(y), np.abs(x)) > _RIM)


def _moments(photo: Image) -> tuple[jax.Array, jax.Array]:
    """The object's middle [2] and its covariance [2, 2], rows first."""
    energy = jnp.square(_standing_out(smoothed(photo))).mean(axis=2, keepdims=True)
    # Levelled off, so that a dark object weighs as much as a bright one.
    mass = jnp.square(energy / (energy + 4 * _FAINT**2)) + 1e-6
    places = np.concatenate(coordinates(photo), axis=2)
    middle = mean_over(places, mass)
    offsets = places - middle
    return middle, jnp.einsum("hwi,hwj->ij", offsets * mass, offsets) / mass.sum()


def _tilt(photo: Image, region: Image) -> Any:
    spread = _moments(photo)[1]
    # Turning clockwise leans a tall object one way, and a wide one the other.
    taller = spread[0, 0] - spread[1, 1]
    return -spread[0, 1] * taller / (taller**2 + (0.1 * jnp.trace(spread)) ** 2 + 1e-12)


def _warp(matrix: Callable[[jax.Array], list[list[Any]]]) -> Callable[..., Image]:
    """`matrix` [2, 3] takes a pixel's place about the middle to where it comes from."""

    def moved(photo: Image, region: Image, amount: jax.Array) -> Image:
        sides = np.array(photo.shape[:2])[:, None, None]
        places = np.indices(photo.shape[:2]) - (sides - 1) / 2
        affine = jnp.array(matrix(amount))
        source = sum(affine[:, n, None, None] * places[n] for n in range(2))
        source = source + affine[:, 2, None, None] * sides + (sides - 1) / 2
        return jax.vmap(lambda plane: map_coordinates(plane, source, 1, "nearest"), 2, 2)(photo)

    return moved


def _turned(amount: jax.Array) -> list[list[Any]]:
    cos, sin = jnp.cos(_TURN * amount), jnp.sin(_TURN * amount)
    return [[cos, -sin, 0], [sin, cos, 0]]


def _line_weight(photo: Image, region: Image) -> Any:
    """Area against outline: the width of bright lines, or minus that of dark ones."""
    grey = luma(_standing_out(photo))[..., 0]
    slopes = jnp.hypot(*jnp.gradient(grey))
    return grey.mean() / (slopes.mean() + 1e-4)


def _thickened(photo: Image, region: Image, amount: jax.Array) -> Image:
    reach, sign = max(round(_LINE * min(photo.shape[:2])), 1), jnp.where(amount < 0, -1, 1)
    grown = [
        lax.reduce_window(sign * photo, -jnp.inf, lax.max, window, (1, 1, 1), "SAME")
        for window in ((2 * reach + 1, 1, 1), (1, 2 * reach + 1, 1))
    ]
    return photo + jnp.abs(amount) * (sign * jnp.maximum(*grown) - photo)


# Each is read off the outline, so the object's own shape moves its measure too.
GEOMETRY = (
    Operator(
        Wording("the object's place (left or right)", "left", "right", Place.PART),
        lambda photo, region: _moments(photo)[0][1],
        _warp(lambda amount: [[1, 0, 0], [0, 1, -_SHIFT * amount]]),
    ),
    Operator(
        Wording("the object's place (high or low)", "high", "low", Place.PART),
        lambda photo, region: _moments(photo)[0][0],
        _warp(lambda amount: [[1, 0, -_SHIFT * amount], [0, 1, 0]]),
    ),
    Operator(
        Wording("the object's size", "small", "large", Place.PART),
        lambda photo, region: jnp.log(jnp.trace(_moments(photo)[1])),
        _warp(lambda amount: [[_ZOOM**-amount, 0, 0], [0, _ZOOM**-amount, 0]]),
    ),
    Operator(
        Wording("the object's tilt", "to the left", "to the right", Place.PART),
        _tilt,
        _warp(_turned),
    ),
    Operator(
        Wording("the weight of bright lines", "thin", "thick", Place.PART), _line_weight, _thickened
    ),
)
