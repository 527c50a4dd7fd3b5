"""Layers that the networks share, written so that their input gradients are fast on a CPU."""

import functools
import itertools

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax

from detect_jax.models import winograd

# Set where only answers are wanted. Small differences and LRP need the plain convolution.
answers_only = jax.make_user_context(default_value=False)
_NARROW = 64  # with fewer channels, Winograd's passes cost more than they save


class HeadedNetwork(nnx.Module):
    """A classifier whose dense `head` reads the "features" among its `activations`."""

    head: nnx.Linear

    def activations(self, images: jax.Array) -> dict[str, jax.Array]:
        raise NotImplementedError

    def __call__(self, images: jax.Array) -> jax.Array:
        """Normalised images [n, h, w, c] to outputs [n, k]."""
        return self.head(self.activations(images)["features"])


class ConvNorm(nnx.Module):
    """A convolution and a batch normalisation whose statistics stay fixed."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int,
        *,
        depthwise: bool = False,
        epsilon: float = 1e-5,
        rngs: nnx.Rngs,
    ) -> None:
        initialise = nnx.initializers.he_normal()
        self.kernel = nnx.Param(initialise(rngs.params(), (size, size, inputs, outputs)))
        self.scale, self.bias = nnx.Param(jnp.ones(outputs)), nnx.Param(jnp.zeros(outputs))
        self.mean = nnx.BatchStat(jnp.zeros(outputs))
        self.variance = nnx.BatchStat(jnp.ones(outputs))
        self.stride, self.depthwise, self.epsilon = stride, depthwise, epsilon

    def __call__(self, x: jax.Array) -> jax.Array:
        filtered = convolve_depthwise if self.depthwise else convolve
        return self.normalise(filtered(x, self.kernel[...], self.stride))

    def normalise(self, x: jax.Array) -> jax.Array:
        gain = self.scale[...] * lax.rsqrt(self.variance[...] + self.epsilon)
        return x * gain + (self.bias[...] - self.mean[...] * gain)


class Neck(nnx.Module):
    """The hidden layers of a custom head, each with a ReLU. Most models have none."""

    def __init__(self, inputs: int, widths: tuple[int, ...], rngs: nnx.Rngs) -> None:
        sizes = itertools.pairwise((inputs, *widths))
        self.layers = nnx.List([nnx.Linear(*size, rngs=rngs) for size in sizes])
        self.outputs = (inputs, *widths)[-1]

    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in self.layers:
            x = jax.nn.relu(layer(x))
        return x


class Affine(nnx.Module):
    """A dense layer whose first weights are drawn on the host, so building it compiles nothing."""

    def __init__(
        self, inputs: int, outputs: int, random: np.random.Generator, gain: float = 1.0
    ) -> None:
        self.kernel = initial_kernel((inputs, outputs), random, gain)
        self.bias = nnx.Param(jax.device_put(np.zeros(outputs, np.float32)))

    def __call__(self, x: jax.Array) -> jax.Array:
        flat = x.reshape(-1, x.shape[-1]) @ self.kernel[...] + self.bias[...]
        return flat.reshape(*x.shape[:-1], -1)


def initial_kernel(
    shape: tuple[int, ...], random: np.random.Generator, gain: float = 1.0
) -> nnx.Param:
    """LeCun's initialisation, for a kernel whose last axis is its outputs."""
    scale = np.float32(gain / np.sqrt(np.prod(shape[:-1])))
    return nnx.Param(jax.device_put(scale * random.standard_normal(shape, np.float32)))


def convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[n, h, w, in] with an odd [k, k, in, out] kernel, padded by k // 2 as PyTorch does."""
    if len(kernel) == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if jax.default_backend() != "cpu":
        return _correlate(x, kernel, stride)
    if answers_only.value and (len(kernel), stride) == (3, 1) and _gains_by_winograd(x):
        return winograd.by_rows(winograd.transformed(kernel), x)
    return _with_plain_gradient(x, kernel, stride)


def _gains_by_winograd(x: jax.Array) -> bool:
    """A small map does not pay for the transform of a wide kernel."""
    count, height, width, channels = x.shape
    is_worth = _NARROW <= channels <= count * height * width / 2
    return is_worth and height % 4 == 0 and width > 2 and x.dtype == jnp.float32


def convolve_depthwise(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[n, h, w, c] with a [k, k, 1, c] kernel, as shifted adds: a CPU runs groups as slow loops."""
    size, half = len(kernel), len(kernel) // 2
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (half, half), (half, half), (0, 0))))
    taps = [
        shifted * kernel[row, column, 0]
        for row, rows in enumerate(_shifts(x, size, stride, axis=1))
        for column, shifted in enumerate(_shifts(rows, size, stride, axis=2))
    ]
    return lax.optimization_barrier(sum(taps[1:], taps[0]))


def max_pool(x: jax.Array, size: int = 3, stride: int = 2) -> jax.Array:
    """Padded by size // 2. A windowed reduction's gradient is a slow scatter."""
    pad = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), pad, pad, (0, 0)), constant_values=-jnp.inf)
    for axis in (1, 2):
        x = functools.reduce(_larger, _shifts(x, size, stride, axis))
        # Fused into the next pass, overlapping windows would be computed again for every tap.
        x = lax.optimization_barrier(x) if stride == 1 else x
    return x


def _shifts(x: jax.Array, size: int, stride: int, axis: int) -> list[jax.Array]:
    """What each tap of a window sees, along one padded axis."""
    length = x.shape[axis] - size + 1
    return [lax.slice_in_dim(x, tap, tap + length, stride, axis) for tap in range(size)]


def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.where(a >= b, a, b)  # a tie's gradient goes to the first, as in PyTorch


def _correlate(
    x: jax.Array, kernel: jax.Array, stride: int = 1, padding: tuple[int, int] | None = None
) -> jax.Array:
    pads = [padding or (len(kernel) // 2,) * 2] * 2
    if min(x.shape[1:3]) <= sum(pads[0]) and jax.default_backend() == "cpu":
        # XLA pads so small a map in naive loops, many times slower.
        x, pads = lax.optimization_barrier(jnp.pad(x, [(0, 0), *pads, (0, 0)])), [(0, 0)] * 2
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
