"""The same convolutions, computed in the way that suits each backend and layer size."""

import dataclasses
import functools
import math
from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from detect_jax.models import winograd
from detect_jax.spaces.stylegan2 import ops

# In channels. The fewer a layer has, the less it can spend on passes that save multiplications.
_NARROW, _WIDE = 64, 256
# The low-pass filter's weights on five neighbours, for an even and an odd output pixel.
_PHASES = 2 * np.array([[*ops.TAPS, 0], [0, *ops.TAPS]], np.float32)
# [output parity, input offset, kernel tap]: the same filter, applied to a kernel.
_FOLD = np.pad(_PHASES, ((0, 0), (1, 1)))[:, 2 * np.arange(3)[:, None] - np.arange(3) + 2]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Linear:
    """A linear map that may bring its own transpose.

    On a CPU, the transposes that JAX derives run many times slower than the same sums written
    as forward operations.
    """

    forward: Partial
    transpose: Partial | None = None

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.forward(x) if self.transpose is None else _with_transpose(self, x)


@jax.custom_vjp
def _with_transpose(linear: Linear, x: jax.Array) -> jax.Array:
    return linear.forward(x)


_with_transpose.defvjp(
    lambda linear, x: (linear.forward(x), linear.transpose),
    lambda transpose, cotangent: (None, transpose(cotangent)),
)


@jax.custom_vjp
def scale_channels(x: jax.Array, scale: jax.Array) -> jax.Array:
    """[n, h, w, c] times [n, c]."""
    return x * scale[:, None, None]


def _scale_backward(saved: Any, cotangent: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, scale = saved
    # Adding a few slices is one vectorised pass. On a CPU, a reduction this large is not.
    count = math.gcd(x.shape[1], 16)
    pairs = zip(jnp.split(x, count, axis=1), jnp.split(cotangent, count, axis=1), strict=True)
    parts = [a * b for a, b in pairs]
    by_scale = lax.optimization_barrier(sum(parts[1:], parts[0])).sum(axis=(1, 2))
    return (cotangent * scale[:, None, None]).astype(x.dtype), by_scale


scale_channels.defvjp(lambda x, scale: (scale_channels(x, scale), (x, scale)), _scale_backward)


def choose(kernel: np.ndarray, shape: tuple[int, int], doubles: bool, platform: str) -> Linear:
    """The convolution for a [3, 3, in, out] kernel whose output has this height and width."""
    pieces = _pieces(kernel)
    if platform != "cpu":
        if not doubles:
            return Linear(Partial(_direct, kernel))
        folded = np.einsum("ayk,bxl,klio->yxiabo", _FOLD, _FOLD, kernel, optimize=True)
        return Linear(Partial(_by_precision, pieces, folded.reshape(*kernel.shape[:3], -1)))
    mirrored = kernel[::-1, ::-1].swapaxes(2, 3).copy()
    if doubles:
        return Linear(Partial(_phased, pieces), Partial(_strided, mirrored))
    both = (kernel, mirrored)
    if kernel.shape[2] < _NARROW or shape[0] < 16 or shape[1] % 4:
        return Linear(*(Partial(_direct, each) for each in both))
    if kernel.shape[2] < _WIDE:
        return Linear(
            *(Partial(winograd.by_rows, np.tensordot(winograd.KERNEL, k, 1)) for k in both)
        )
    return Linear(*(Partial(winograd.by_tiles, winograd.tiled(each)) for each in both))


def choose_short(kernel: np.ndarray, shape: tuple[int, int], doubles: bool) -> Linear | None:
    """For a CPU, the same from float32 to float32 with its products in bfloat16.

    Only matrix products with a float32 result reach its bfloat16 instructions.
    """
    mirrored = kernel[::-1, ::-1].swapaxes(2, 3).copy()
    if doubles:
        return Linear(
            Partial(_by_taps, _pieces(kernel.astype(jnp.bfloat16))), Partial(_strided, mirrored)
        )
    if shape[0] < 16 or shape[0] % 4 or shape[1] % 4:
        return None
    both = (winograd.tiled(each).astype(jnp.bfloat16) for each in (kernel, mirrored))
    return Linear(*(Partial(winograd.by_tiles, each) for each in both))


def _by_taps(pieces: Any, x: jax.Array) -> jax.Array:
    """`_phased`, as one matrix product for each tap."""
    padded = lax.optimization_barrier(
        jnp.pad(x.astype(jnp.bfloat16), ((0, 0), (1, 1), (1, 1), (0, 0)))
    )

    def phase(taps: jax.Array) -> jax.Array:
        height, width = np.subtract(padded.shape[1:3], taps.shape[:2]) + 1
        terms = [
            lax.optimization_barrier(
                jnp.matmul(padded, taps[i, j], preferred_element_type=jnp.float32)
            )[:, i : i + height, j : j + width]
            for i, j in np.ndindex(taps.shape[:2])
        ]
        return sum(terms[1:], terms[0])

    return _joined([[phase(each) for each in pair] for pair in pieces])


def _pieces(kernel: Any) -> list[list[Any]]:
    """The taps that reach each parity of an output's row and column."""
    parities = (slice(0, 3, 2), slice(1, 2))
    return [[kernel[row, column].copy() for column in parities] for row in parities]


def _upsample(x: jax.Array) -> jax.Array:
    """`ops.upsample`, without the zeros between the pixels."""
    for axis in (2, 1):
        size = x.shape[axis]
        padded = lax.optimization_barrier(
            jnp.pad(x, [(int(a == axis),) * 2 for a in range(x.ndim)])
        )
        neighbours = [lax.slice_in_dim(padded, k, k + size, axis=axis) for k in range(3)]
        doubled = lax.optimization_barrier(winograd.mix(_PHASES[:, ::2], neighbours, axis + 1))
        x = doubled.reshape(*x.shape[:axis], 2 * size, *x.shape[axis + 1 :])
    return x


def _blur(x: jax.Array, pad: int, stride: int) -> jax.Array:
    """`4 * ops.blur`, keeping every `stride`-th pixel."""
    x = jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    for axis in (1, 2):
        x, size = lax.optimization_barrier(x), x.shape[axis] - 3
        a, b, c, d = (lax.slice_in_dim(x, k, k + size, stride, axis) for k in range(4))
        x = 2 * ops.TAPS[0] * (a + d) + 2 * ops.TAPS[1] * (b + c)
    return x


upsample = Linear(Partial(_upsample), Partial(functools.partial(_blur, pad=1, stride=2)))


def _direct(kernel: jax.Array, x: jax.Array) -> jax.Array:
    return ops.convolve(x, kernel)


def _by_precision(pieces: Any, folded: jax.Array, x: jax.Array) -> jax.Array:
    """`ops.convolve_up` for accelerators.

    In 16 bits multiplications are nearly free and memory is not, so the filter is folded into
    one plain convolution with four times the outputs.
    """
    if x.dtype == jnp.float32:
        return _phased(pieces, x)
    return einops.rearrange(ops.convolve(x, folded), "n h w (a b o) -> n (h a) (w b) o", a=2, b=2)


def _strided(mirrored: jax.Array, x: jax.Array) -> jax.Array:
    """The transpose of `ops.convolve_up`."""
    return ops.convolve(_blur(x, pad=2, stride=1), mirrored, stride=2, padding=0)


def _phased(pieces: Any, x: jax.Array) -> jax.Array:
    """`ops.convolve_up` as four small convolutions, one for each parity of row and column."""
    return _joined([[ops.convolve(x, kernel, padding=1) for kernel in pair] for pair in pieces])


def _joined(phases: list[list[jax.Array]]) -> jax.Array:
    upper, lower = (_interleave(even, odd, axis=2, apart=True) for even, odd in phases)
    return _interleave(upper, lower, axis=1)


def _interleave(even: jax.Array, odd: jax.Array, axis: int, apart: bool = False) -> jax.Array:
    """Low-passes the sequence odd[0], even[0], odd[1], ..., without ever building it.

    `apart` makes it a pass of its own, for a result that is read several times.
    """
    size = even.shape[axis] - 1
    parts = [
        lax.slice_in_dim(even if k % 2 else odd, k // 2, k // 2 + size, axis=axis) for k in range(5)
    ]
    mixed = winograd.mix(_PHASES, parts, axis + 1)
    mixed = lax.optimization_barrier(mixed) if apart else mixed
    return mixed.reshape(*even.shape[:axis], 2 * size, *even.shape[axis + 1 :])
