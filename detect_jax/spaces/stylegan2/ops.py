"""Convolution and resampling on NHWC arrays, with StyleGAN2's [1, 3, 3, 1] low-pass filter."""

import math

import einops
import jax
import jax.numpy as jnp
from jax import lax

TAPS = (0.125, 0.375, 0.375, 0.125)
LEAK = 0.2
RESIDUAL_GAIN = math.sqrt(0.5)
LAYOUT = ("NHWC", "HWIO", "NHWC")


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    *,
    stride: int = 1,
    padding: int | None = None,
    spread: int = 1,
) -> jax.Array:
    """Correlates [n, h, w, in] with [k, k, in, out]. `spread` puts zeros between the pixels."""
    pad = kernel.shape[0] // 2 if padding is None else padding
    return lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=(stride, stride),
        padding=((pad, pad), (pad, pad)),
        lhs_dilation=(spread, spread),
        dimension_numbers=LAYOUT,
    )


def blur(x: jax.Array, before: int, after: int) -> jax.Array:
    """Pads and low-passes both image axes. Shifted adds beat a depthwise convolution by far."""
    x = jnp.pad(x, ((0, 0), (before, after), (before, after), (0, 0)))
    for axis in (1, 2):
        size = x.shape[axis] - 3
        a, b, c, d = (lax.slice_in_dim(x, k, k + size, axis=axis) for k in range(4))
        x = TAPS[0] * (a + d) + TAPS[1] * (b + c)
    return x


def upsample(x: jax.Array) -> jax.Array:
    """[n, h, w, c] to [n, 2h, 2w, c]."""
    spread = lax.pad(x, jnp.zeros((), x.dtype), ((0, 0, 0), (0, 1, 1), (0, 1, 1), (0, 0, 0)))
    return 4 * blur(spread, 2, 1)


def downsample(x: jax.Array) -> jax.Array:
    """[n, 2h, 2w, c] to [n, h, w, c]."""
    return blur(x, 1, 1)[:, ::2, ::2]


def convolve_up(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3x3 convolution that doubles the resolution: transposed, then low-passed."""
    if jax.default_backend() != "cpu":
        return 4 * blur(convolve(x, kernel, padding=2, spread=2), 1, 1)
    # XLA's CPU backend runs spread convolutions, and the gradients of strided ones, as naive
    # loops. Moving each 2x2 cell of pixels into the channels makes both plain convolutions.
    cells = jnp.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0)))
    cells = einops.rearrange(cells, "(y a) (x b) i o -> y x i a b o", a=2, b=2)[:, :, :, ::-1, ::-1]
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    x = convolve(x, cells.reshape(*cells.shape[:3], -1), padding=0)
    return 4 * blur(einops.rearrange(x, "n h w (a b o) -> n (h a) (w b) o", a=2, b=2), 1, 0)


def convolve_down(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """A 3x3 convolution that halves the resolution: low-passed, then strided."""
    if jax.default_backend() != "cpu":
        return convolve(blur(x, 2, 2), kernel, stride=2, padding=0)
    cells = jnp.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0)))
    cells = einops.rearrange(cells, "(y a) (x b) i o -> y x (a b i) o", a=2, b=2)
    x = einops.rearrange(blur(x, 2, 3), "n (h a) (w b) i -> n h w (a b i)", a=2, b=2)
    return convolve(x, cells, padding=0)


def clamp(x: jax.Array, limit: float | None) -> jax.Array:
    return x if limit is None else jnp.clip(x, -limit, limit)


def activate(x: jax.Array, limit: float | None = None) -> jax.Array:
    """Leaky ReLU, scaled to keep the variance."""
    return clamp(math.sqrt(2) * jnp.where(x > 0, x, LEAK * x), limit)


def normalise(x: jax.Array) -> jax.Array:
    return x * lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-8)
