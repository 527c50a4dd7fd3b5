"""Edits that give one set of photos the look of another, each fitted in closed form."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from scipy import fft, ndimage

from detect_jax.spaces.photos.filters import Image, from_ycc, inpainted, to_ycc
from detect_jax.spaces.photos.statistics import waves_of

_KNOTS, _PIXELS, _SLICES, _BROAD_WAVES = 64, 8192, 24, 48
_MOST_GAIN, _OPAQUE = 4.0, 0.4  # beneath a veil that leaves less than this, pixels are guessed
_FLAT = 0.2  # of the usual step between rows or columns: less, and they are one block

Parts = dict[str, np.ndarray]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Transport:
    """All its parts are changes, so zeros leave a photo as it is."""

    curves: np.ndarray  # [c, knots]: to each plane, by its value
    colours: np.ndarray  # [basis, c]: to a pixel, by its colour
    response: np.ndarray  # [h, w, c]: to the gain of each frequency, in luma and colour
    grain: np.ndarray  # [h, w, c]: added, from a corner that the photo's own pixels draw
    opacity: np.ndarray  # [h, w, 1] of a veil. A negative one lifts a veil
    ink: np.ndarray  # [h, w, c]: added
    hole: np.ndarray  # [h, w, 1]: filled from around it
    rows: np.ndarray  # [h, h]: to the matrix that mixes rows
    columns: np.ndarray  # [w, w]

    def __call__(self, photo: Image) -> Image:
        change = jax.vmap(jnp.interp, (2, None, 0), 2)(
            photo, jnp.linspace(0, 1, _KNOTS), self.curves
        )
        change += (_basis(photo.reshape(-1, photo.shape[2])).T @ self.colours).reshape(photo.shape)
        spectrum = jnp.fft.fft2(to_ycc(photo), axes=(0, 1)) * self.response
        change += from_ycc(jnp.fft.ifft2(spectrum, axes=(0, 1)).real)
        drawn = jnp.round(photo * 255).astype(int).sum()
        change += jnp.roll(self.grain, jnp.stack([drawn, drawn // len(photo)]), (0, 1))
        edited = inpainted(photo + change + self.ink - self.opacity * photo, self.hole)
        edited += jnp.einsum("yh,hwc->ywc", self.rows, edited)
        return edited + jnp.einsum("xw,hwc->hxc", self.columns, edited)


def transport(shape: tuple[int, ...], parts: Parts) -> Transport:
    """With zeros for the parts that are not given."""
    height, width, planes = shape
    plane, basis = (height, width, 1), (1 + planes + _BROAD_WAVES, planes)
    shapes = (
        (planes, _KNOTS),
        basis,
        shape,
        shape,
        plane,
        shape,
        plane,
        (height,) * 2,
        (width,) * 2,
    )
    given = {name: part.astype(np.float32) for name, part in parts.items()}
    return dataclasses.replace(Transport(*(np.zeros(x, np.float32) for x in shapes)), **given)


@dataclasses.dataclass(frozen=True)
class Photos:
    pixels: np.ndarray  # float32 [n, h, w, c]
    weights: np.ndarray  # float32 [n], which sum to 1

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights, values, 1)

    @functools.cached_property
    def colours(self) -> np.ndarray:
        """[_PIXELS, c], drawn by weight."""
        random, (count, height, width, _) = np.random.default_rng(0), self.pixels.shape
        places = (random.integers(side, size=_PIXELS) for side in (height, width))
        return self.pixels[random.choice(count, _PIXELS, p=self.weights), *places]

    @functools.cached_property
    def power(self) -> np.ndarray:
        """[h, w, c]: the typical power of each frequency, in luma and colour."""
        planes, sides = to_ycc(self.pixels), np.array(self.pixels.shape[1:3])
        window = np.outer(*(np.hanning(side + 2)[1:-1] for side in sides))[..., None].astype("f")
        planes = (planes - planes.mean(axis=(1, 2), keepdims=True)) * window**0.5
        power = np.abs(fft.fft2(planes, axes=(1, 2))) ** 2 / window.sum()
        near = ndimage.uniform_filter(power, (1, *sides // 48 * 2 + 1, 1), mode="wrap")
        return np.exp(self.mean(np.log(near.clip(0) + 1e-6)))

    @functools.cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's mean [h, w, c] and deviation [h, w, 1]."""
        mean = self.mean(self.pixels)
        variance = self.mean(np.square(self.pixels - mean)).mean(axis=2, keepdims=True)
        return mean, np.sqrt(variance + 1e-4)

    @functools.cached_property
    def steps(self) -> list[np.ndarray]:
        """The mean step from each row to the next [h - 1], and from each column [w - 1]."""
        return [
            self.mean(np.abs(np.diff(self.pixels, axis=axis))).mean(axis=(2 - axis, 2)) + 1e-4
            for axis in (1, 2)
        ]


def _basis(colours: Image) -> Image:
    xp = colours.__array_namespace__()
    return xp.concat([xp.ones_like(colours.T[:1]), 4 * colours.T, waves_of(colours)[:_BROAD_WAVES]])


def _curves(source: Photos, target: Photos) -> Parts:
    """Matches each plane's histogram."""
    knots, curves = np.linspace(0, 1, _KNOTS), []
    for was, now in zip(np.sort(source.colours.T), np.sort(target.colours.T), strict=True):
        values, rank = np.unique(was, return_inverse=True)
        curves.append(np.interp(knots, values, np.bincount(rank, now - was) / np.bincount(rank)))
    return {"curves": np.array(curves)}


def _colours(source: Photos, target: Photos) -> Parts:
    """Matches the histograms along random axes in turn (Pitié et al., 2005), and smooths that."""
    was, random = source.colours, np.random.default_rng(0)
    now = was.astype(float)
    for _ in range(_SLICES):
        for axis in np.linalg.qr(random.standard_normal((was.shape[1],) * 2))[0]:
            order = np.argsort(along := now @ axis)
            now[order] += 0.5 * np.outer(np.sort(target.colours @ axis) - along[order], axis)
    basis = _basis(was).astype(float)
    ridge = 0.01 * _PIXELS * np.diag(np.arange(len(basis)) > 0)
    return {"colours": np.linalg.solve(basis @ basis.T + ridge, basis @ (now - was))}


def _filter(source: Photos, target: Photos) -> Parts:
    gain = np.sqrt(target.power / source.power)
    gain[0, 0] = 1
    return {"response": np.minimum(gain, _MOST_GAIN) - 1}


def _grain(source: Photos, target: Photos) -> Parts:
    was, now = source.power, target.power
    white = fft.fft2(np.random.default_rng(0).standard_normal(was.shape), axes=(0, 1))
    size = np.sqrt((now - was) * (now > 1.5 * was))
    return {"grain": from_ycc(fft.ifft2(white * size, axes=(0, 1)).real)}


def _veil(source: Photos, target: Photos) -> Parts:
    """Matches each pixel's mean and deviation, where they differ by more than chance."""
    (was, was_spread), (now, now_spread) = source.moments, target.moments
    gain, variance = now_spread / was_spread, (was_spread**2 + now_spread**2) / 2
    shift = np.square(now - was).mean(axis=2, keepdims=True) / variance
    chance = sum(np.square(each.weights).sum() for each in (source, target))
    evidence = (shift + 2 * np.log(gain) ** 2) / (2 * chance) + 1e-6
    # A pixel counts on less evidence if its neighbours bear it out.
    real = (1 - np.minimum(4 / ndimage.median_filter(evidence, (3, 3, 1)), 12 / evidence)).clip(0)
    hole = (real > 0.5) & (gain > 1 / _OPAQUE)
    return {"opacity": real * (1 - gain), "ink": real * (now - gain * was), "hole": hole}


def _blocks(source: Photos, target: Photos) -> Parts:
    """Averages the rows, and the columns, between which the target has next to no steps."""
    parts = {}
    for name, was, now in zip(("rows", "columns"), source.steps, target.steps, strict=True):
        block = np.r_[0, np.cumsum(now / was > _FLAT * np.percentile(now / was, 90))]
        together = block[:, None] == block
        parts[name] = together / together.sum(axis=1) - np.eye(len(block))
    return parts


# By how a report names each. Stored runs hold a place in this table.
FILTER, VEIL = "a filter that blurs or sharpens", "an overlay or a pattern of light in one place"
KINDS: dict[str, Callable[[Photos, Photos], Parts]] = {
    "a tone curve": _curves,
    "a change of colours": _colours,
    FILTER: _filter,
    "a grain": _grain,
    VEIL: _veil,
    "coarse pixels": _blocks,
}
