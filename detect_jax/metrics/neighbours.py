"""Reductions over all pairs of two sets of points, one tile of pairs at a time.

Tiles have one shape, so the number of points never causes a compilation and the whole matrix of
distances is never held.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from detect_jax.core.batches import slices
from detect_jax.core.jit import tuned_jit

_WIDTH_STEP = 32  # widths are padded to a multiple, so that like widths share a program
_HOST_PAIRS = 2**22


def nearest(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query [n, d], the index [n] of its nearest point [m, d] and the distance [n]."""
    index, columns = np.zeros(len(queries), int), _tile_shape()[1]
    for rows, (closeness, place) in _over_tiles(_closest, queries, points):
        tile = closeness.argmax(axis=0)
        index[rows] = tile * columns + place[tile, np.arange(len(tile))]
    # The tiles' distances come from a difference of large numbers; these are exact.
    return index, np.linalg.norm(queries - points[index].astype(float), axis=1)


def log_kernel_sums(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """log(sum(exp(-|query - point|^2 / 2))) over the points [m, d], for each query [n, d]."""
    # On a CPU, NumPy is done before XLA has compiled.
    return (_sums_on_host if jax.default_backend() == "cpu" else _sums_on_device)(queries, points)


def _sums_on_host(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    centre = points.mean(axis=0, dtype=float)
    # One more coordinate brings each point's own square into the product.
    left, right = (np.ones((len(x), len(centre) + 1), np.float32) for x in (queries, points))
    left[:, :-1], right[:, :-1] = queries - centre, points - centre
    right[:, -1] = -np.einsum("ij,ij->i", right[:, :-1], right[:, :-1]) / 2
    sums = -np.square(left[:, :-1], dtype=float).sum(axis=1) / 2
    right, ones = np.ascontiguousarray(right.T), np.ones(len(points), np.float32)
    for rows in slices(len(queries), int(np.clip(_HOST_PAIRS // len(points), 16, 128))):
        closeness = left[rows] @ right
        best = closeness.max(axis=1)
        closeness -= best[:, None]
        sums[rows] += best + np.log(np.exp(closeness, out=closeness) @ ones)
    return sums


def _sums_on_device(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    sums = -np.square(queries - points.mean(axis=0, dtype=float)).sum(axis=1) / 2
    for rows, (parts,) in _over_tiles(_log_sum, queries, points):
        sums[rows] += special.logsumexp(parts.astype(float), axis=0)
    return sums


def _tile_shape() -> tuple[int, int]:
    """A CPU's tile stays in its cache; an accelerator's fills it."""
    return (256, 1024) if jax.default_backend() == "cpu" else (2048, 8192)


def _over_tiles(
    program: Callable[..., Any], queries: np.ndarray, points: np.ndarray
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """For each block of queries, the program's results as [tiles of points, queries]."""
    height, columns = _tile_shape()
    run, centre = tuned_jit(program, jax.default_backend()), points.mean(axis=0, dtype=float)
    tiles = []
    for part in slices(len(points), columns):
        tile = _padded(points[part] - centre, columns)
        offset = -np.square(tile).sum(axis=1) / 2
        offset[part.stop - part.start :] = -np.inf
        tiles.append(jax.device_put((np.ascontiguousarray(tile.T), offset)))
    for rows in slices(len(queries), height):
        block = jax.device_put(_padded(queries[rows] - centre, height))
        results = zip(*[run(block, *tile) for tile in tiles], strict=True)
        yield rows, [np.stack(result)[:, : rows.stop - rows.start] for result in results]


def _padded(block: np.ndarray, rows: int) -> np.ndarray:
    padded = np.zeros((rows, block.shape[1] + -block.shape[1] % _WIDTH_STEP), np.float32)
    padded[: len(block), : block.shape[1]] = block
    return padded


def _closeness(queries: jax.Array, points: jax.Array, offset: jax.Array) -> jax.Array:
    """-|query - point|^2 / 2, but for the query's own square."""
    return jnp.matmul(queries, points, precision="highest") + offset


def _closest(*tile: jax.Array) -> tuple[jax.Array, jax.Array]:
    closeness = _closeness(*tile)
    best = closeness.max(axis=1)
    # Two plain reductions vectorise on a CPU, and argmax does not.
    places = jnp.arange(closeness.shape[1], dtype=jnp.float32)
    first = jnp.where(closeness >= best[:, None], places, len(places) - 1).min(axis=1)
    return best, first.astype(jnp.int32)


def _log_sum(*tile: jax.Array) -> tuple[jax.Array]:
    closeness = _closeness(*tile)
    best = closeness.max(axis=1)
    return (best + jnp.log(jnp.exp(closeness - best[:, None]).sum(axis=1)),)
