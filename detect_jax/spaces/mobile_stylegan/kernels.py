"""MobileStyleGAN's passes over features, written so that XLA vectorises each on a CPU."""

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
    # Fused with its neighbours, the reshape would cost a division for every element.
    cells = lax.optimization_barrier(sum(terms[1:], terms[0]))
    return lax.optimization_barrier(cells.reshape(count, 2 * height, 2 * width, -1))


def padded(x: jax.Array, margin: int) -> jax.Array:
    """[..., h, w, c], in a pass of its own: fused into a filter, it is repeated for every tap."""
    return lax.optimization_barrier(
        jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(margin, margin)] * 2 + [(0, 0)])
    )


def correlate(taps: jax.Array, x: jax.Array) -> jax.Array:
    """Each channel of [n, h + 2, w + 2, c] with its taps [3, 3, ..., c], to [n, h, w, c].

    As shifted adds, since XLA's grouped convolution is 20 times slower on a CPU.
    """
    height, width = x.shape[1] - 2, x.shape[2] - 2
    terms = [x[:, i : i + height, j : j + width] * taps[i, j] for i in range(3) for j in range(3)]
    return lax.optimization_barrier(sum(terms[1:], terms[0]))


def depthwise(taps: jax.Array, x: jax.Array) -> jax.Array:
    return correlate(taps, padded(x, 1))
