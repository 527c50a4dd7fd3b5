"""Differentiable resizing that equals `torch.nn.functional.interpolate`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

KERNELS = ("bilinear", "bicubic", "nearest")


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.select([distance <= 1, distance < 2], [near, far])


@functools.cache
def resize_matrix(source: int, target: int, kernel: str, antialias: bool) -> np.ndarray:
    """The [target, source] weights of a resize along one axis."""
    scale = source / target
    if kernel == "nearest":
        nearest = (np.arange(target, dtype=np.float32) * np.float32(scale)).astype(int)
        return np.eye(source, dtype=np.float32)[np.minimum(nearest, source - 1)]
    centres = (np.arange(target) + 0.5) * scale - 0.5
    # With antialiasing PyTorch follows Pillow: it widens the kernel, drops taps beyond the edge
    # and uses a = -0.5. Without, it repeats the edge pixel and uses a = -0.75.
    taps = np.arange(source) if antialias else np.arange(-2, source + 2)
    distance = np.abs(taps - centres[:, None]) / (max(scale, 1) if antialias else 1)
    if kernel == "bilinear":
        weights = np.maximum(1 - distance, 0)
    else:
        weights = _cubic(distance, -0.5 if antialias else -0.75)
    matrix = np.zeros((source, target))
    np.add.at(matrix, np.clip(taps, 0, source - 1), weights.T)
    return (matrix / matrix.sum(axis=0)).T.astype(np.float32)


def resize(images: jax.Array, size: tuple[int, int], kernel: str, antialias: bool) -> jax.Array:
    """[n, h, w, c] to [n, *size, c]."""
    count, height, width, channels = images.shape
    if height != size[0]:
        rows = resize_matrix(height, size[0], kernel, antialias)
        # As a batched product the full-size image is read as it lies, not transposed first.
        flat = jnp.broadcast_to(rows, (count, *rows.shape)) @ images.reshape(count, height, -1)
        images = flat.reshape(count, size[0], width, channels)
    if width != size[1]:
        columns = resize_matrix(width, size[1], kernel, antialias)
        images = jnp.einsum("xw,nywc->nyxc", columns, images)
    return images
