"""From patches that recur to a whole mark: its outline, its template, its opacity and colour.

What stays the same over many backdrops is the mark, as in Dekel et al., "On the Effectiveness of
Visible Watermarks" (2017).
"""

from typing import NamedTuple

import jax
import numpy as np
from scipy import ndimage

from detect_jax.core.batches import slices
from detect_jax.metrics.threshold import otsu
from detect_jax.spaces.photos.filters import inpainted, smoothed
from detect_jax.spaces.photos.marks import Marks, matches

FEWEST = 8  # photos with a mark
_SEPARATED = 4.0  # the least gap between photos with and without a mark, in their deviations
_LARGEST = 0.4  # of the window around a patch
_PLACES = 64


class Sightings(NamedTuple):
    photo: np.ndarray  # [n]
    place: np.ndarray  # [n, 2]: a row and a column


def fitted_mark(
    photos: np.ndarray,
    details: np.ndarray,
    seen: Sightings,
    taken: np.ndarray,
    rejected: np.ndarray,
) -> Marks | None:
    """The mark around the patches that were `seen`, if photos either clearly have it or not.

    Where it lies is added to `taken` [n, h, w], or to `rejected` if they do not.
    """
    shape = np.array(photos.shape[1:3])
    anchor = shape // 2 - shape // 8
    for _ in range(2):  # the second time, from all the photos that have it
        around = Sightings(seen.photo[: _PLACES * 2], seen.place[: _PLACES * 2] - anchor)
        if (outline := _outline(windows_at(details, around, 2 * anchor), anchor)) is None:
            return None
        corner, support, detail = outline
        template = _on_canvas(detail * support[..., None], shape)
        allowed = _allowed(around.place + corner, shape, support.shape)
        scores, places = _sought(details, template, allowed)
        split = otsu(scores)
        rows = np.flatnonzero(scores > split.threshold)
        if len(rows) < FEWEST or split.separation < 0.6 * _SEPARATED:
            return None
        seen = Sightings(rows, places[rows] - corner + anchor)
    sightings = Sightings(rows, places[rows])
    is_clear = split.separation >= _SEPARATED and split.threshold > 0
    take(taken if is_clear else rejected, sightings, support.shape)
    if not is_clear:
        return None
    opacity, ink = (_on_canvas(each, shape) for each in _matte(photos, sightings, support))
    drawn = sightings.place[np.arange(_PLACES) % len(rows)].astype(np.int32)
    template = template * np.float32(0.5 / split.threshold)
    return Marks(template, opacity, ink, allowed, drawn) if opacity.any() else None


def _outline(
    windows: np.ndarray, anchor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """What aligned details [n, h, w, c] share near the anchor: its corner, mask and mean."""
    counts = np.isfinite(windows[..., :1]).sum(axis=0)
    mean = np.nansum(windows, axis=0) / np.maximum(counts, 1)
    # Unrelated details of unit energy leave 1 / n in their mean.
    energy = smoothed((mean**2).sum(axis=2, keepdims=True) - 1 / np.maximum(counts, 1))[..., 0]
    reach = max(int(anchor.min()) // 20, 1)
    near = tuple(slice(max(at - 2 * reach, 0), at + 2 * reach) for at in anchor)
    shared = (energy > max(0.2 * energy[near].max(), 0.02)) & (counts[..., 0] > len(windows) / 3)
    parts, _ = ndimage.label(ndimage.binary_dilation(shared, iterations=2 * reach))
    own = shared & np.isin(parts, parts[near][parts[near] > 0])
    # What fills much of the picture is a texture, or the object. Components move those better.
    if not 0 < own.mean() < _LARGEST:
        return None
    support = ndimage.binary_fill_holes(ndimage.binary_dilation(own)) & (counts[..., 0] > 0)
    box = ndimage.find_objects(support.astype(int))[0]
    return np.array([side.start for side in box]), support[box], mean[box]


def _allowed(places: np.ndarray, shape: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A mark that keeps its place is looked for only there, where chance matches less well."""
    usual, (rows, columns) = np.median(places, axis=0), np.indices(shape.tolist())
    if np.mean(np.abs(places - usual).max(axis=1) <= 2) < 0.8:
        return np.ones(shape, bool)
    apart = [
        (each - at + n // 2) % n - n // 2
        for each, at, n in zip((rows, columns), usual, shape, strict=True)
    ]
    return np.abs(apart).max(axis=0) <= 2


def _sought(
    details: np.ndarray, template: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each photo's best score [n], and where the template's corner then lies [n, 2]."""
    parts = [_best(details[part], template, allowed) for part in slices(len(details), 8)]
    scores, flat = (np.concatenate(each) for each in zip(*parts, strict=True))
    shape = np.array(allowed.shape)
    places = np.stack(np.unravel_index(flat, allowed.shape), axis=1)
    # A corner just above or left of the photo has wrapped around.
    size = np.argwhere(template.any(axis=2)).max(axis=0)
    return scores, np.where(places > shape - size // 2 - 1, places - shape, places)


@jax.jit
def _best(details: jax.Array, template: jax.Array, allowed: jax.Array) -> tuple[jax.Array, ...]:
    scores = jax.vmap(matches, (0, None))(details.astype(np.float32), template)
    scores = jax.numpy.where(allowed, scores, -np.inf).reshape(len(details), -1)
    return scores.max(axis=1), scores.argmax(axis=1)


def _matte(
    photos: np.ndarray, seen: Sightings, support: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Opacity and ink, from regressing each pixel on a guess at what lies beneath it."""
    rim, size = 4, np.array(support.shape)
    windows = windows_at(photos, Sightings(seen.photo, seen.place - rim), size + 2 * rim) / 255
    outside, inner = np.isnan(windows[..., :1]), np.s_[:, rim:-rim, rim:-rim]
    holes = (np.pad(support, rim)[..., None] | outside).astype(np.float32)
    beneath = np.stack(list(map(inpainted, np.nan_to_num(windows), holes)))[inner]
    shown = np.where(outside[inner], beneath, windows[inner])
    x, y = beneath - beneath.mean(axis=0), shown - shown.mean(axis=0)
    # On backdrops that are all alike nothing tells the opacity, and the prior says opaque.
    slope = (x * y).mean(axis=(0, 3)) / (np.square(x).mean(axis=(0, 3)) + 0.02**2)
    opacity = np.clip(1 - slope, 0, 1)[..., None]
    ink = shown.mean(axis=0) - (1 - opacity) * beneath.mean(axis=0)
    # Between a mark's strokes, poor guesses look like a faint veil of the backdrop's own colour.
    change = np.abs(shown - beneath).mean(axis=0).max(axis=2, keepdims=True)
    shift = np.abs((shown - beneath).mean(axis=0)).max(axis=2, keepdims=True)
    real = np.maximum(
        np.interp(shift / shift.max(), (0.1, 0.25), (0, 1)), opacity * (change > 0.1) > 0.6
    )
    real = real * support[..., None]
    return opacity * real, ink * real


def windows_at(
    images: np.ndarray, corners: Sightings, size: np.ndarray | tuple[int, int]
) -> np.ndarray:
    """Float32 [n, *size, c], with NaN beyond an image's edges."""
    rows, columns = (corners.place[:, axis, None] + np.arange(size[axis]) for axis in (0, 1))
    inside = [
        (each >= 0) & (each < n) for each, n in zip((rows, columns), images.shape[1:3], strict=True)
    ]
    rows, columns = rows * inside[0], columns * inside[1]
    windows = images[corners.photo[:, None, None], rows[:, :, None], columns[:, None]].astype("f")
    windows[~(inside[0][:, :, None] & inside[1][:, None])] = np.nan
    return windows


def take(taken: np.ndarray, corners: Sightings, size: tuple[int, ...]) -> None:
    for photo, (top, left) in zip(*corners, strict=True):
        taken[photo, max(top, 0) : top + size[0], max(left, 0) : left + size[1]] = True


def _on_canvas(image: np.ndarray, shape: np.ndarray) -> np.ndarray:
    spare = shape - image.shape[:2]
    return np.pad(image, ((0, spare[0]), (0, spare[1]), (0, 0))).astype(np.float32)
