"""Images of styles that share nothing, so that remembering a seed would gain nothing."""

from collections.abc import Callable

import einops
import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.core.jit import tuned_jit
from detect_jax.models.rounding import eight_bit
from detect_jax.spaces.base import EditSpace, Renderer, to_unit_range

_SMALL = 64  # up to this side, a fast renderer saves less than it takes to compile

# Styles [n, channels] to images [n, h, w, c] in [0, 1], rounded as their files will be.
Render = Callable[[np.ndarray], np.ndarray]


def whole_images(space: EditSpace, reduction: int = 1) -> Render:
    """Each square of `reduction` pixels a side becomes one."""
    platform, size = jax.default_backend(), images_per_batch(space.image_shape, most=50)
    program = tuned_jit(_render, platform, static_argnums=2)
    renderer = jax.device_put(space.renderer(platform, fast=max(space.image_shape) > _SMALL))
    return lambda styles: map_in_batches(
        lambda batch: program(renderer, batch, reduction), size, styles
    )


def _render(renderer: Renderer, styles: jax.Array, reduction: int) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        images = to_unit_range(renderer.synthesize(styles, jnp.dtype(jnp.float32)))
    cells = {"y": reduction, "x": reduction}
    return eight_bit(einops.reduce(images, "n (h y) (w x) c -> n h w c", "mean", **cells))
