"""Rounding to the levels of an image file, for searches that must end on a real file."""

import jax
import jax.numpy as jnp


def eight_bit(images: jax.Array) -> jax.Array:
    """Images in [0, 1] as a PNG holds them. Gradients pass through as if nothing were rounded."""
    rounded = jnp.round(jnp.clip(images, 0, 1) * 255) / 255
    return jax.lax.stop_gradient(rounded) + (images - jax.lax.stop_gradient(images))
