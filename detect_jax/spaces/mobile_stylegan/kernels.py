"""MobileStyleGAN's passes over features, written so that a CPU runs them from its cache."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from detect_jax.spaces.stylegan2.ops import LEAK

# [band, row, column]: what each band adds to a 2x2 cell of pixels.
HAAR = np.kron(*[np.array([[1, 1], [1, -1]], np.float32)] * 2).reshape(4, 2, 2).mT / 2


def activate(x: jax.Array) -> jax.Array:
    return jnp.where(x > 0, x, LEAK * x)


def inverse_haar(x: jax.Array) -> jax.Array:
    """[n, h, w, 4c], one whole band after the other, to [n, 2h, 2w, c]."""
    count, height, width, _ = x.shape
    terms = [
        band[:, :, None, :, None] * cell[:, None, :, None]
        for band, cell in zip(jnp.split(x, len(HAAR), axis=-1), HAAR, strict=True)
    ]
    cells = lax.optimization_barrier(sum(terms[1:], terms[0]))
    return cells.reshape(count, 2 * height, 2 * width, -1)


def depthwise(taps: jax.Array, x: jax.Array, rows: int = 1) -> jax.Array:
    """Correlates [n, h, w, c] with taps [3, 3, ..., c], after padding it by `rows` and a column.

    As shifted adds, since XLA's grouped convolution is 20 times slower on a CPU. Without the
    barriers, whatever makes `x` would be computed again for every tap.
    """
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (rows, rows), (1, 1), (0, 0))))
    height, width = x.shape[1] - 2, x.shape[2] - 2
    terms = [x[:, i : i + height, j : j + width] * taps[i, j] for i in range(3) for j in range(3)]
    return lax.optimization_barrier(sum(terms[1:], terms[0]))


def in_strips(
    function: Callable[[jax.Array, jax.Array], jax.Array], x: jax.Array, rows: int
) -> jax.Array:
    """Maps [n, h, w, c] a few `rows` at a time, and joins the results along the height.

    Args:
        function: Takes a strip with one more row at either end, and the number of its first row
            proper. Past the image's edge, the extra row repeats the edge.
    """

    def strip(start: jax.Array) -> jax.Array:
        wanted = jnp.clip(start + jnp.arange(-1, rows + 1), 0, x.shape[1] - 1)
        return function(x.at[:, wanted].get(mode="promise_in_bounds"), start)

    strips = lax.map(strip, jnp.arange(0, x.shape[1], rows))
    return strips.swapaxes(0, 1).reshape(len(x), -1, *strips.shape[3:])
