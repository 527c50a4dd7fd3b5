"""A soft white spot that moves about. It has no corners, so the search for marks passes it by."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from detect_jax.core import devices
from detect_jax.spaces.photos.family import Scale, Wording
from detect_jax.spaces.photos.filters import Image, blurred
from detect_jax.systems.resize import resize

_SIDE, _ASKED = 32, 400
_RADII = np.array([2.2, 3.0, 4.0, 5.5], np.float32)  # in a thumbnail's pixels
_WIDTH = 0.75  # the spot's deviation, as a share of the radius of the ring around it
_TELLING = 1.5  # deviations within the classes: how far apart its measure must put them
_WANDERS = 0.15 * _SIDE  # a part of the object keeps its place better than this


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Glare:
    radius: np.ndarray  # [1]

    scale = Scale.CURVED
    wordings = (Wording("a spot of glare that moves about", "no glare", "glare"),)

    def measure(self, photo: Image, region: Image) -> jax.Array:
        return _brightest(photo, self.radius[0])[0].reshape(1)

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        # The photo's own pixels draw the place, so that it is the same in every batch.
        total, room = jnp.round(photo * 255).astype(int).sum(), _SIDE * 2 // 3
        drawn = _SIDE // 6 + jnp.stack([total % room, total // room % room])
        middle = jnp.where(amount > 0, drawn, _brightest(photo, self.radius[0])[1]) + 0.5
        places = (np.indices(photo.shape[:2]).transpose(1, 2, 0) + 0.5) * _SIDE / photo.shape[:2]
        apart = jnp.square((places - middle) / (_WIDTH * self.radius)).sum(axis=2, keepdims=True)
        opacity = 0.9 * jnp.abs(amount) * jnp.exp(-0.5 * apart)
        bare = jnp.clip((photo - opacity) / (1 - opacity), 0, 1)
        return jnp.where(amount > 0, photo + opacity * (1 - photo), bare)


def learn_glare(photos: np.ndarray, classes: np.ndarray) -> Glare | None:
    """Of the size that tells the classes [n] of uint8 photos [n, h, w, c] apart, if one does."""
    _, classes = np.unique(classes[:_ASKED], return_inverse=True)
    if not classes.any():
        return None
    measures, places = devices.map_rows(_at_every_size, None, 32, photos[:_ASKED])
    means = np.stack([measures[classes == each].mean(axis=0) for each in range(classes.max() + 1)])
    telling = np.ptp(means, axis=0) / ((measures - means[classes]).std(axis=0) + 1e-3)
    size = telling.argmax()
    wanders = places[classes == means[:, size].argmax(), size].std(axis=0).min() >= _WANDERS
    return Glare(_RADII[[size]]) if telling[size] >= _TELLING and wanders else None


def _brightest(photo: Image, radius: Image) -> tuple[jax.Array, jax.Array]:
    """How much white would lift the ring around a place to its level, at most, and where [2]."""
    small = resize(photo[None], (_SIDE, _SIDE), "bilinear", True)[0]
    white = blurred(small.min(axis=2, keepdims=True), radius / 4)[..., 0]
    turns = np.arange(8)[:, None, None] * np.pi / 4
    places = np.indices(white.shape)[:, None] + radius * np.stack([np.sin(turns), np.cos(turns)])
    ring = map_coordinates(white, list(places), 1, "nearest").max(axis=0)
    opacity = (white - ring) / (1.1 - ring)
    return opacity.max(), jnp.stack(jnp.unravel_index(opacity.argmax(), white.shape))


def _at_every_size(_: None, photos: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jax.lax.map(lambda photo: jax.vmap(_brightest, (None, 0))(photo / 255, _RADII), photos)
