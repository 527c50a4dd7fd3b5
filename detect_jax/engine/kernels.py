"""The same convolutions, computed in the way that suits each backend and layer size."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from detect_jax.models.stylegan2 import ops

Convolution = Callable[[jax.Array], jax.Array]  # a pytree that holds its weights

# Winograd F(4, 3) (Lavin and Gray, 2016): transforms of the input, the kernel and the output.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)
# The low-pass filter's weights on five neighbours, for an even and an odd output pixel.
_PHASES = 2 * np.array([[*ops.TAPS, 0], [0, *ops.TAPS]], np.float32)


def choose(kernel: np.ndarray, shape: tuple[int, int], doubles: bool, platform: str) -> Convolution:
    """The convolution for a [3, 3, in, out] kernel whose output has this height and width."""
    if platform != "cpu":
        return Transposed(kernel) if doubles else Direct(kernel)
    if doubles:
        return Phased.of(kernel)
    if kernel.shape[2] >= 256 and shape[0] >= 16 and shape[1] % 4 == 0:
        return Winograd.of(kernel)
    return Direct(kernel)


def mix(matrix: np.ndarray, parts: Sequence[jax.Array], axis: int) -> jax.Array:
    """Stacks the linear combinations `matrix @ parts` along a new axis.

    Broadcasting keeps this one vectorised loop, where a concatenation would branch per element.
    """
    shape = [1] * (parts[0].ndim + 1)
    shape[axis] = len(matrix)
    columns = matrix.T.astype(parts[0].dtype)
    terms = [
        jnp.expand_dims(x, axis) * c.reshape(shape) for x, c in zip(parts, columns, strict=True)
    ]
    return sum(terms[1:], terms[0])


def upsample(x: jax.Array, axes: tuple[int, int] = (1, 2)) -> jax.Array:
    """`ops.upsample` along two axes, without the zeros between the pixels."""
    for axis in reversed(axes):
        size = x.shape[axis]
        padded = jnp.pad(x, [(int(a == axis),) * 2 for a in range(x.ndim)])
        neighbours = [lax.slice_in_dim(padded, k, k + size, axis=axis) for k in range(3)]
        doubled = mix(_PHASES[:, ::2], neighbours, axis + 1)
        x = doubled.reshape(*x.shape[:axis], 2 * size, *x.shape[axis + 1 :])
    return x


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Direct:
    kernel: jax.Array | np.ndarray

    def __call__(self, x: jax.Array) -> jax.Array:
        return ops.convolve(x, jnp.asarray(self.kernel))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Transposed:
    kernel: jax.Array | np.ndarray

    def __call__(self, x: jax.Array) -> jax.Array:
        return ops.convolve_up(x, jnp.asarray(self.kernel))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Phased:
    """`ops.convolve_up` as four small convolutions, one for each parity of row and column."""

    kernels: tuple[tuple[np.ndarray, ...], ...]

    @classmethod
    def of(cls, kernel: np.ndarray) -> "Phased":
        parities = (slice(0, 3, 2), slice(1, 2))
        return cls(tuple(tuple(kernel[r, c].copy() for c in parities) for r in parities))

    def __call__(self, x: jax.Array) -> jax.Array:
        rows = []
        for pair in self.kernels:
            even, odd = (ops.convolve(x, jnp.asarray(kernel), padding=1) for kernel in pair)
            rows.append(lax.optimization_barrier(_interleave(even, odd, axis=2)))
        return _interleave(rows[0], rows[1], axis=1)


def _interleave(even: jax.Array, odd: jax.Array, axis: int) -> jax.Array:
    """Low-passes the sequence odd[0], even[0], odd[1], ..., without ever building it."""
    size = even.shape[axis] - 1
    parts = [
        lax.slice_in_dim(even if k % 2 else odd, k // 2, k // 2 + size, axis=axis) for k in range(5)
    ]
    mixed = mix(_PHASES, parts, axis + 1)
    return mixed.reshape(*even.shape[:axis], 2 * size, *even.shape[axis + 1 :])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Winograd:
    """A 3x3 convolution as 36 matrix products, with a quarter of the multiplications."""

    forward: np.ndarray  # [36, in, out]
    backward: np.ndarray  # [36, out, in]: the input gradient is a convolution too

    @classmethod
    def of(cls, kernel: np.ndarray) -> "Winograd":
        both_axes = np.kron(_KERNEL, _KERNEL).astype(np.float32)
        mirrored = kernel[::-1, ::-1].swapaxes(2, 3)
        return cls(
            *(np.tensordot(both_axes, k.reshape(9, *k.shape[2:]), 1) for k in (kernel, mirrored))
        )

    def __call__(self, x: jax.Array) -> jax.Array:
        return _winograd_with_gradient(x, self.forward, self.backward)


def _winograd(x: jax.Array, weights: jax.Array) -> jax.Array:
    count, height, width, channels = x.shape
    # The barriers stop XLA from fusing a pass into the next, which would repeat it six times.
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    x = lax.optimization_barrier(mix(_INPUT, [x[:, k : k + height - 3 : 4] for k in range(6)], 0))
    x = mix(_INPUT, [x[:, :, :, k : k + width - 3 : 4] for k in range(6)], 1)
    x = x.reshape(36, -1, channels) @ weights.astype(x.dtype)
    x = x.reshape(6, 6, count, height // 4, width // 4, -1)
    x = lax.optimization_barrier(mix(_OUTPUT, [x[:, k] for k in range(6)], 4))
    return mix(_OUTPUT, list(x), 2).reshape(count, height, width, -1)


@jax.custom_vjp
def _winograd_with_gradient(x: jax.Array, forward: jax.Array, backward: jax.Array) -> jax.Array:
    return _winograd(x, forward)


_winograd_with_gradient.defvjp(
    lambda x, forward, backward: (_winograd(x, forward), backward),
    lambda backward, cotangent: (_winograd(cotangent, backward), None, None),
)
