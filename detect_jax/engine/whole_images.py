"""Images of styles that share nothing, so that remembering a seed would gain nothing."""

import dataclasses
import functools
from collections.abc import Callable

import einops
import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core import devices
from detect_jax.core.batches import images_per_batch
from detect_jax.models.rounding import eight_bit
from detect_jax.spaces.base import EditSpace, Renderer, to_unit_range

_SMALL = 64  # up to this side, a fast renderer saves less than it takes to compile

# Styles [n, channels] to images [n, h, w, c] in [0, 1], rounded as their files will be.
Render = Callable[[np.ndarray], np.ndarray]


def whole_images(space: EditSpace, reduction: int = 1) -> Render:
    """Each square of `reduction` pixels a side becomes one."""
    platform, size = jax.default_backend(), images_per_batch(space.image_shape, most=50)
    renderer = space.renderer(platform, fast=max(space.image_shape) > _SMALL)
    return functools.partial(
        devices.map_rows, _Reduced(reduction), devices.everywhere(renderer), size
    )


@dataclasses.dataclass(frozen=True)
class _Reduced:
    factor: int

    def __call__(self, renderer: Renderer, styles: jax.Array) -> jax.Array:
        images = to_unit_range(renderer.synthesize(styles, jnp.dtype(jnp.float32)))
        cells = {"y": self.factor, "x": self.factor}
        return eight_bit(einops.reduce(images, "n (h y) (w x) c -> n h w c", "mean", **cells))
