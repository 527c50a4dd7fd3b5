"""3x3 convolutions with fewer multiplications: Winograd's F(4, 3) (Lavin and Gray, 2016)."""

from collections.abc import Iterable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# These round less than half as badly as the usual 0, 1 and 2, which matters in bfloat16.
_POINTS = np.array([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2])
_LAYOUT = ("NHWC", "HWIO", "NHWC")


def _transforms() -> Iterator[np.ndarray]:
    """Of the input, the kernel and the output, by Toom-Cook's interpolation."""
    others = [np.delete(_POINTS, place) for place in range(len(_POINTS))]
    vanishing = [np.append(np.poly(each)[::-1], 0) for each in others]
    yield np.array([*vanishing, np.poly(_POINTS)[::-1]]).round(12)
    scales = np.prod(_POINTS[:, None] - others, axis=1, keepdims=True)
    yield np.vstack([np.vander(_POINTS, 3, increasing=True) / scales, np.eye(3)[-1]])
    yield np.vstack([np.vander(_POINTS, 4, increasing=True), np.eye(4)[-1]]).T


_INPUT, KERNEL, _OUTPUT = (each.astype(np.float32) for each in _transforms())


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


def transformed(kernel: jax.Array) -> list[jax.Array]:
    """`KERNEL @ kernel`. As a product it is too thin to be quick."""
    return lax.optimization_barrier([_combined(factors, list(kernel)) for factors in KERNEL])


def by_rows(weights: Iterable[jax.Array], x: jax.Array) -> jax.Array:
    """Along the height alone, with a `transformed` kernel: half the multiplications."""
    height, parts = x.shape[1], []
    padded = lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (0, 0), (0, 0))))
    rows = [padded[:, k : k + height - 3 : 4] for k in range(6)]
    for factors, kernel in zip(_INPUT, weights, strict=True):
        mixed, taps = _combined(factors, rows), kernel[None].astype(x.dtype)
        parts.append(lax.conv_general_dilated(mixed, taps, (1, 1), "SAME", None, None, _LAYOUT))
    return lax.optimization_barrier(mix(_OUTPUT, parts, 2)).reshape(*x.shape[:3], -1)


def _combined(factors: np.ndarray, parts: Sequence[jax.Array]) -> jax.Array:
    terms = [factor * x for factor, x in zip(factors.tolist(), parts, strict=True) if factor]
    return sum(terms[1:], terms[0])


def tiled(kernel: np.ndarray) -> np.ndarray:
    """[3, 3, in, out] to the weights [36, in, out] of `by_tiles`."""
    return np.tensordot(np.kron(KERNEL, KERNEL).reshape(36, 3, 3), kernel)


def by_tiles(weights: jax.Array, x: jax.Array) -> jax.Array:
    """As 36 matrix products in the weights' type, with a quarter of the multiplications."""
    count, height, width, _ = x.shape
    # The barriers stop XLA from fusing a pass into the next, which would repeat it six times.
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    x = lax.optimization_barrier(mix(_INPUT, [x[:, k : k + height - 3 : 4] for k in range(6)], 0))
    x = mix(_INPUT, [x[..., k : k + width - 3 : 4, :] for k in range(6)], 1)
    x = lax.optimization_barrier(x.astype(weights.dtype)).reshape(36, -1, x.shape[-1])
    x = jnp.matmul(x, weights, preferred_element_type=jnp.float32)
    x = x.reshape(6, 6, count, height // 4, width // 4, -1)
    x = lax.optimization_barrier(mix(_OUTPUT, [x[:, k] for k in range(6)], 4))
    return lax.optimization_barrier(mix(_OUTPUT, list(x), 2)).reshape(count, height, width, -1)
