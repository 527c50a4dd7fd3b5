"""A plain frame around a photo, or bars on two of its sides."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.spaces.photos.family import Place, Scale, Wording
from detect_jax.spaces.photos.filters import Image

_FLAT = 0.05  # the most that a border's pixels differ from its colour, on average in a line
_STEP = 0.06  # the least that the photo within differs from it
_FAINT = 0.35  # of a side: a step along less is no border's
_FEWEST = 5  # photos with a border


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Border:
    """Takes out whichever border a photo has, and puts in the one that is most common."""

    widths: np.ndarray  # [2]: in rows, and in columns
    colour: np.ndarray  # [c]

    scale = Scale.PRESENCE
    wordings = (Wording("a border", "no border", "border", Place.SURROUNDINGS),)

    def measure(self, photo: Image, region: Image) -> jax.Array:
        return _bars(photo)[0].max(keepdims=True)

    def move(self, photo: Image, region: Image, index: jax.Array, amount: jax.Array) -> Image:
        scores, widths, _ = _bars(photo)
        # One more line goes, since resizing blends it with the border.
        widths, bare = jnp.where(scores > _FAINT, widths + 1, 0), photo
        for axis, side in enumerate(photo.shape[:2]):
            places, first, last = jnp.arange(side), widths[axis], side - 1 - widths[axis]
            mirrored = 2 * jnp.clip(places, first, last) - places
            bare = jnp.take(bare, mirrored, axis, mode="clip")
        rows, columns = (_depths(side) for side in photo.shape[:2])
        inside = (rows[:, None] >= self.widths[0]) & (columns >= self.widths[1])
        framed = jnp.where(inside[..., None], photo, self.colour)
        return photo + jnp.abs(amount) * (jnp.where(amount > 0, framed, bare) - photo)


def learn_border(photos: np.ndarray) -> Border | None:
    """From uint8 [n, h, w, c]. None unless some have a border."""
    found = [_bars(photo / np.float32(255)) for photo in photos]
    scores, widths, colours = map(np.array, zip(*found, strict=True))
    if len(rows := np.flatnonzero(scores.max(axis=1) > 0.5)) < _FEWEST:
        return None
    has_bars = (scores[rows] > _FAINT).mean(axis=0) > 0.5
    width = np.median(widths[rows], axis=0).astype(np.int32) * has_bars
    # A median of black and white borders could be grey, which none of them is.
    nearest = np.abs(colours[rows] - np.median(colours[rows], axis=0)).sum(axis=1).argmin()
    return Border(width, colours[rows[nearest]]) if width.any() else None


def _bars(photo: Image) -> tuple[Any, Any, Any]:
    """For rows and for columns: how clearly there are bars [2], and how wide [2]. Their colour."""
    xp, found = photo.__array_namespace__(), []
    for lines in (photo, photo.swapaxes(0, 1)):
        deepest, inset = max(len(lines) // 4, 3), lines.shape[1] // 8
        sides = xp.stack([lines[:deepest], lines[::-1][:deepest]])
        colour = sides[:, 0, inset:-inset].mean(axis=(0, 1))
        apart = xp.abs(sides - colour).max(axis=3)  # [2 sides, depth, along]
        flat = xp.cumsum(apart[..., inset:-inset].mean(axis=2).max(axis=0) > _FLAT) == 0
        # An object's outline is a step too, but not along most of both sides at one depth.
        stepped = (apart[:, 2:] > _STEP + apart[:, :-2]) & flat[:-2, None]
        score = stepped[..., inset:-inset].mean(axis=2).min(axis=0)
        ends = stepped[:, score.argmax()][:, xp.asarray([0, -1])].mean()
        found.append((score.max(), ends, flat.sum(), colour))
    scores, ends, widths, colours = (xp.stack(each) for each in zip(*found, strict=True))
    # Bars run from edge to edge, unless they meet the other two.
    scores = xp.where((ends > 0.5) | (scores[::-1] > _FAINT), scores, 0)
    return scores, widths, colours[scores.argmax()]


def _depths(side: int) -> np.ndarray:
    return np.minimum(np.arange(side), np.arange(side)[::-1])
