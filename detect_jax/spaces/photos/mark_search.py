"""Finds the patches that recur in many photos, and has a mark fitted around each."""

from collections import Counter
from collections.abc import Iterator

import jax
import numpy as np
from scipy import ndimage

from detect_jax.core.batches import slices
from detect_jax.spaces.photos.filters import smoothed
from detect_jax.spaces.photos.mark_fitting import FEWEST, Sightings, fitted_mark, take, windows_at
from detect_jax.spaces.photos.marks import Marks, detail_of

_PIXELS = 400 * 160**2  # that are searched, in as many photos as they make
_CORNERS, _ASKING_PHOTOS = 48, 128
_PATCH_SAMPLES = 14  # along a patch's side
_RECURS = 0.1  # how much better a patch must match elsewhere than its own negative does
_FAILURES = 3  # candidates that are no marks, after which the search ends


def learn_marks(photos: np.ndarray, count: int, rim: int = 0) -> Marks | None:
    """At most `count` marks in uint8 photos [n, h, w, c], the clearest first.

    Args:
        rim: The width of a border, whose corners recur and are no marks.
    """
    photos = photos[: max(_PIXELS // photos[0, ..., 0].size, 8 * FEWEST)]
    if not count or len(photos) < 3 * FEWEST or min(photos.shape[1:3]) < 24:
        return None
    details = np.stack([detail_of(photo / np.float32(255)).astype(np.float16) for photo in photos])
    taken, found = np.zeros(photos.shape[:3], bool), []
    if rim:
        taken[:] = True
        taken[:, rim + 4 : -rim - 4, rim + 4 : -rim - 4] = False
        details[taken] = 0
    # A mark may lie within something that is none, such as the object. So that is searched too,
    # with failures of its own.
    rejected, failures = np.zeros_like(taken), Counter[bool]()
    for seen in _recurring(photos, details, taken):
        is_within = bool(rejected[seen.photo, *seen.place.T].mean() >= 0.5)
        if mark := fitted_mark(photos, details, seen, taken, rejected):
            found.append(mark)
        failures[is_within] += mark is None
        if len(found) == count or failures[False] == _FAILURES:
            break
        if failures[True] >= _FAILURES:
            taken |= rejected
    return jax.tree.map(lambda *each: np.stack(each), *found) if found else None


def _recurring(photos: np.ndarray, details: np.ndarray, taken: np.ndarray) -> Iterator[Sightings]:
    """Where each patch recurs, the most peculiar first. It skips what is `taken` by then."""
    step = max(min(photos.shape[1:3]) // 128, 1)
    half = min(_PATCH_SAMPLES // 2 * step, min(photos.shape[1:3]) // 8)
    corners = np.stack([_corners(photo / np.float32(255), step) for photo in photos])
    everywhere = Sightings(
        np.repeat(np.arange(len(photos)), _CORNERS), corners.reshape(-1, 2) - half
    )
    windows = np.nan_to_num(
        windows_at(details, everywhere, (2 * half, 2 * half))[:, ::step, ::step]
    )
    # As in JPEG, every other pixel is enough for colour.
    planes = (windows[..., 0], 2 * windows[:, ::2, ::2, 1:])
    patches = np.concatenate([each.reshape(len(windows), -1) for each in planes], axis=1)
    patches /= np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6

    def likeness(rows: slice) -> np.ndarray:
        return (patches[rows] @ patches.T).reshape(-1, len(photos), _CORNERS)

    def near_best(values: np.ndarray) -> np.ndarray:
        return np.sort(values, axis=1)[:, -FEWEST - 1 : -1].mean(axis=1)

    # Edges and corners recur too, but as often dark on light as light on dark.
    asked = map(likeness, slices(min(len(photos), _ASKING_PHOTOS) * _CORNERS, 512))
    peculiar = np.concatenate([near_best(x.max(axis=2)) - near_best(-x.min(axis=2)) for x in asked])
    for row in np.argsort(-peculiar)[: np.sum(peculiar > _RECURS)]:
        if taken[row // _CORNERS, *corners.reshape(-1, 2)[row]]:
            continue
        alike = likeness(slice(row, row + 1))[0]
        best, chance = alike.max(axis=1), near_best(-alike.min(axis=1)[None])[0]
        rows = np.flatnonzero(best > chance + peculiar[row] / 2)
        seen = Sightings(rows, corners[rows, alike[rows].argmax(axis=1)])
        is_new = taken[rows, *seen.place.T].mean() < 0.5
        take(taken, Sightings(rows, seen.place - half), (2 * half, 2 * half))
        if is_new and len(rows) >= FEWEST:
            yield seen


def _corners(photo: np.ndarray, step: int) -> np.ndarray:
    """[_CORNERS, 2]: where the photo changes most in both directions (Shi and Tomasi, 1994)."""
    down, across = np.gradient(smoothed(photo, step), axis=(0, 1))
    products = np.stack(
        [
            np.einsum("hwc,hwc->hw", *pair)
            for pair in ((down, down), (across, across), (down, across))
        ],
        axis=2,
    )
    yy, xx, yx = np.moveaxis(smoothed(smoothed(products, step), step), 2, 0)
    least = yy + xx - np.hypot(yy - xx, 2 * yx)
    peaks = np.where(least == ndimage.maximum_filter(least, 6 * step + 1), least, -1)
    return np.stack(np.unravel_index(np.argsort(-peaks, axis=None)[:_CORNERS], peaks.shape), axis=1)
