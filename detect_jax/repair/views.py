"""Further views of the photos, for cues that only a few real counter-examples can teach."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from detect_jax.repair.cues import ScoredCue
from detect_jax.repair.examples import Chunk, Examples, Kind
from detect_jax.repair.photos import Photos

_CROPS, _MOST_CROPS = 8, 512  # of each rare photo, and in all
_LEAST_SIDE = 0.8
_RARE = 1 / 4  # of its class


def has_views(photos: Photos) -> bool:
    return bool(_readable(photos).any())


def count_views(photos: Photos, mirrors: bool, crops: bool) -> int:
    count = len(photos) * mirrors + len(_cropped_rows(photos)) * crops
    return count if has_views(photos) else 0


def views(photos: Photos, counts: np.ndarray, mirrors: bool, crops: bool) -> Iterator[Chunk]:
    """`counts` [photos] says how many photos of the data each stands for."""
    if not (readable := _readable(photos)).any():
        return
    each, random = np.arange(len(photos)), np.random.default_rng(0)
    plain = Examples(each, photos.labels, photos.sides * readable, each, counts)
    for kind, wanted, rows in (
        (Kind.MIRRORED, mirrors, each),
        (Kind.CROPPED, crops, _cropped_rows(photos)),
    ):
        for some in photos.chunks(rows if wanted else rows[:0]):
            distinct, place = np.unique(some, return_inverse=True)
            pixels = photos.read(distinct)[1].pixels[place]
            if kind is Kind.CROPPED:
                pixels = np.stack([_cropped(x, mirrors, random) for x in pixels])
            else:
                pixels = pixels[:, :, ::-1]
            yield plain.rows(some)._replace(kinds=np.full(len(some), kind)), pixels


def _readable(photos: Photos) -> np.ndarray:
    """Bool [cues]. A channel's cue may be a matter of place, which a view would change."""
    return np.array([isinstance(each, ScoredCue) for each in photos.cues], bool)


def _cropped_rows(photos: Photos) -> np.ndarray:
    is_rare = np.zeros(len(photos), bool)
    for sides in photos.sides.T[_readable(photos)]:
        _, cell, sizes = np.unique(
            [photos.labels, sides], axis=1, return_inverse=True, return_counts=True
        )
        is_rare |= (sides != 0) & (sizes[cell] < _RARE * np.bincount(photos.labels)[photos.labels])
    return np.flatnonzero(is_rare).repeat(min(_CROPS, _MOST_CROPS // max(is_rare.sum(), 1)))


def _cropped(photo: np.ndarray, may_mirror: bool, random: np.random.Generator) -> np.ndarray:
    size, share = np.array(photo.shape[1::-1]), random.uniform(_LEAST_SIDE, 1)
    corner = random.random(2) * (1 - share) * size
    box = (*corner, *(corner + share * size))
    image = Image.fromarray(photo.squeeze()).resize(tuple(size), Image.Resampling.BILINEAR, box)
    cropped = np.asarray(image).reshape(photo.shape)
    return cropped[:, ::-1] if may_mirror and random.random() < 0.5 else cropped
