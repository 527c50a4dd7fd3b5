"""A photo's colours and textures as a few hundred numbers, wherever they lie in it.

The filters are random, as in Saxe et al., "On Random Weights and Unsupervised Feature Learning"
(2011), so they favour no kind of cue.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core import devices
from detect_jax.spaces.photos.filters import Image, smoothed, to_ycc

_FILTERS, _WAVES = 24, 64
_SMALLEST = 8  # the side of the coarsest copy
_PLACES = 48  # along a side, at which filters are applied
_CHROMA = np.array([1.0, 2.0, 2.0], np.float32)
_QUANTUM = 1 / 255


def statistics_of(photo: Image) -> jax.Array:
    """[d] of a photo [h, w, c]."""
    planes = to_ycc(photo) * _CHROMA[: photo.shape[2]]
    parts = [_colours(planes)]
    while min(planes.shape[:2]) >= _SMALLEST:
        parts.append(_textures(planes))
        planes = smoothed(planes)[::2, ::2]
    return jnp.concat(parts)


def statistics(photos: np.ndarray) -> np.ndarray:
    """[n, d] of uint8 photos [n, h, w, c]."""
    return devices.map_rows(_of_batch, None, 32, photos)


def _of_batch(_: None, photos: jax.Array) -> jax.Array:
    return jax.lax.map(statistics_of, photos / np.float32(255))


def _colours(planes: Image) -> jax.Array:
    """The histogram's Fourier transform at random frequencies, from broad to narrow."""
    step = _step(planes)
    return waves_of(planes[::step, ::step].reshape(-1, planes.shape[2])).mean(axis=1)


def waves_of(colours: Image) -> Image:
    """[_WAVES, n] of colours [n, c]."""
    random, xp = np.random.default_rng(0), colours.__array_namespace__()
    waves = random.standard_normal((colours.shape[1], _WAVES)) * np.geomspace(1, 16, _WAVES)
    start = random.uniform(0, 1, (_WAVES, 1)).astype(np.float32)
    turns = waves.T.astype(np.float32) / (2 * np.pi) @ colours.T + start
    # A rounded triangle, which is many times quicker than a cosine.
    ramp = 2 * xp.abs(turns - xp.round(turns))
    return ramp**2 * (3 - 2 * ramp)


def _textures(planes: Image) -> jax.Array:
    """Each filter's typical response, its energy, and its extremes."""
    (height, width, count), step = planes.shape, _step(planes)
    first = jnp.moveaxis(planes, 2, 0)
    taps = [
        first[:, y : height - 2 + y : step, x : width - 2 + x : step] for y, x in np.ndindex(3, 3)
    ]
    responses = _filters(count).T @ jnp.concat(taps).reshape(9 * count, -1)
    sizes = jnp.abs(responses) + _QUANTUM
    pooled = (1 / (1 / sizes).mean(axis=1), jnp.square(sizes).mean(axis=1) ** 0.5)
    return jnp.concat([*map(jnp.log, pooled), responses.max(axis=1), responses.min(axis=1)])


def _filters(planes: int) -> np.ndarray:
    """[9 planes, _FILTERS]: products of differences down and across, on luma and on colour."""
    random = np.random.default_rng(1)
    steps = np.array([(1, 2, 1), (-2, 0, 2), (-1, 2, -1)]) / 4
    shapes = np.kron(steps, steps)[1:]
    mixed = random.standard_normal((_FILTERS, len(shapes), planes))
    mixed[:8] = np.eye(8)[..., None] * np.eye(planes)[0]
    mixed[8:16, :, 0] *= planes == 1
    mixed /= np.linalg.norm(mixed, axis=(1, 2), keepdims=True)
    return np.einsum("fsp,st->tpf", mixed, shapes).reshape(-1, _FILTERS).astype(np.float32)


def _step(planes: Image) -> int:
    """Odd, so that the places fall on every phase of a grid of blocks."""
    return min(planes.shape[:2]) // _PLACES // 2 * 2 + 1


class Contrast(NamedTuple):
    """How the statistics of two kinds of photo differ within their classes."""

    difference: np.ndarray  # [d]
    metric: np.ndarray  # [d, d]: what varies anyway counts for less

    @staticmethod
    def effects(
        found: np.ndarray, is_high: np.ndarray, classes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A regression's coefficients, first that of the kind, and its design.

        Where too few photos cross over to tell kind from class, the classes' difference stays.
        """
        design = np.c_[is_high, np.ones(len(found)), classes[:, None] == np.unique(classes)]
        prior = np.diag(np.arange(design.shape[1]) > 1)
        return np.linalg.solve(design.T @ design + prior, design.T @ found), design

    @classmethod
    def of(cls, found: np.ndarray, is_high: np.ndarray, classes: np.ndarray) -> "Contrast":
        effects, design = cls.effects(found, is_high, classes)
        residuals = found - design @ effects
        covariance = np.cov(residuals.T)
        floor = np.square(residuals.std(axis=0) + 0.03 * found.std(axis=0) + 1e-5)
        return cls(effects[0], np.linalg.inv(covariance + np.diag(floor)))

    def closed_by(self, change: np.ndarray) -> float:
        """The share of the squared distance that a mean change [d] takes away."""
        left = self.difference - change
        return 1 - self._dot(left, left) / self._dot(self.difference, self.difference)

    def cosine(self, change: np.ndarray) -> float:
        lengths = self._dot(change, change) * self._dot(self.difference, self.difference)
        return self._dot(change, self.difference) / lengths**0.5

    def _dot(self, one: np.ndarray, other: np.ndarray) -> float:
        return float(one @ self.metric @ other) + 1e-9
