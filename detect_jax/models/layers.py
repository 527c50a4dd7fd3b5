"""Layers that the classifiers share, written so that their input gradients are fast on a CPU."""

import functools

import einops
import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax


class ConvNorm(nnx.Module):
    """A convolution and a batch normalisation whose statistics stay fixed."""

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int, *, rngs: nnx.Rngs
    ) -> None:
        initialise = nnx.initializers.he_normal()
        self.kernel = nnx.Param(initialise(rngs.params(), (size, size, inputs, outputs)))
        self.scale, self.bias = nnx.Param(jnp.ones(outputs)), nnx.Param(jnp.zeros(outputs))
        self.mean = nnx.BatchStat(jnp.zeros(outputs))
        self.variance = nnx.BatchStat(jnp.ones(outputs))
        self.stride = stride

    def __call__(self, x: jax.Array) -> jax.Array:
        gain = self.scale[...] * lax.rsqrt(self.variance[...] + 1e-5)
        offset = self.bias[...] - self.mean[...] * gain
        return convolve(x, self.kernel[...], self.stride) * gain + offset


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[n, h, w, in] with an odd [k, k, in, out] kernel, padded by k // 2 as PyTorch does."""
    if len(kernel) == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if jax.default_backend() != "cpu":
        return _correlate(x, kernel, stride)
    return _with_plain_gradient(x, kernel, stride)


def max_pool(x: jax.Array) -> jax.Array:
    """3x3 with stride 2 and padding 1. A windowed reduction's gradient is a slow scatter."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        size = x.shape[axis] - 2
        x = functools.reduce(_larger, (lax.slice_in_dim(x, k, k + size, 2, axis) for k in range(3)))
    return x


def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(a >= b, a, b)  # a tie's gradient goes to the first, as in PyTorch


def _correlate(
    x: jax.Array, kernel: jax.Array, stride: int = 1, padding: tuple[int, int] | None = None
) -> jax.Array:
    pads = [padding or (len(kernel) // 2,) * 2] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), pads, dimension_numbers=layout)


def _backward(
    stride: int, saved: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """XLA's CPU backend runs the input gradient that JAX derives as naive loops."""
    x, kernel = saved
    # Rearranging a large kernel would cost more than convolving with it.
    spread = _spread_by_taps if kernel.size > cotangent[0].size else _spread_by_cells
    by_x = spread(cotangent, kernel, stride)[:, : x.shape[1], : x.shape[2]]
    (by_kernel,) = jax.linear_transpose(lambda k: _correlate(x, k, stride), kernel)(cotangent)
    return by_x, by_kernel


def _spread_by_taps(cotangent: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """One matrix product gives every tap's share, and shifted adds put each in its place."""
    outputs = kernel.shape[3]
    shares = cotangent.reshape(-1, outputs) @ kernel.reshape(-1, outputs).T
    shares = lax.optimization_barrier(shares).reshape(*cotangent.shape[:3], *kernel.shape[:3])
    half, zero = len(kernel) // 2, jnp.zeros((), shares.dtype)
    shifts = [(tap - half, half - tap + stride - 1, stride - 1) for tap in range(len(kernel))]
    placed = [
        lax.pad(shares[:, :, :, y, x], zero, ((0, 0, 0), rows, columns, (0, 0, 0)))
        for y, rows in enumerate(shifts)
        for x, columns in enumerate(shifts)
    ]
    return lax.optimization_barrier(sum(placed[1:], placed[0]))


def _spread_by_cells(cotangent: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """One plain convolution, whose channels are a cell of stride x stride input pixels."""
    half = len(kernel) // 2
    before = -half % stride
    after = -(before + len(kernel)) % stride
    cells = jnp.pad(kernel, ((before, after), (before, after), (0, 0), (0, 0)))
    cells = einops.rearrange(cells, "(y a) (x b) i o -> y x o (a b i)", a=stride, b=stride)
    reach = (half + before) // stride
    spread = _correlate(cotangent, cells[::-1, ::-1], padding=(len(cells) - 1 - reach, reach))
    return einops.rearrange(spread, "n h w (a b i) -> n (h a) (w b) i", a=stride, b=stride)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _with_plain_gradient(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    return _correlate(x, kernel, stride)


_with_plain_gradient.defvjp(
    lambda x, kernel, stride: (_correlate(x, kernel, stride), (x, kernel)), _backward
)
