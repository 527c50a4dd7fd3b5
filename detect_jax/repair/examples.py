"""Photos and counterfactuals as one table."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np


class Kind(enum.IntEnum):
    PHOTO = 0  # the user's, as it is
    EDITED = 1  # the same, with cues moved to their other side
    SEED = 2  # a generated image
    SWAPPED = 3  # a case in which only its cue differs
    CASE = 4  # any other labelled case
    CONTROL = 5  # a photo with a region swapped for another of the same side
    MIRRORED = 6  # a photo's mirror image, which the model does not know by heart
    CROPPED = 7  # most of a rare photo, so that training does not learn it by heart


REAL = (Kind.PHOTO, Kind.MIRRORED, Kind.CROPPED)


class Examples(NamedTuple):
    kinds: np.ndarray
    labels: np.ndarray
    sides: np.ndarray  # [n, cues]: -1, 1, or 0 where the side is unclear or was not edited
    sources: np.ndarray  # shared by a photo and its edit, and (below 0) by a seed and its cases
    counts: np.ndarray  # how many photos of the data each stands for

    def rows(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in self))

    def are(self, *kinds: Kind) -> np.ndarray:
        return np.isin(self.kinds, kinds)

    def pairs(self, *kinds: Kind) -> np.ndarray:
        """Rows [n, 2]: each of these counterfactuals, and what the model should answer alike."""
        plain = np.flatnonzero(self.are(Kind.PHOTO, Kind.SEED))
        row_of = dict(zip(self.sources[plain], plain, strict=True))
        found = [
            (row, row if self.kinds[row] == Kind.CASE else row_of[self.sources[row]])
            for row in np.flatnonzero(self.are(*kinds))
        ]
        return np.array(found, int).reshape(-1, 2)


Chunk = tuple[Examples, np.ndarray]  # with their uint8 images


def joined(parts: Iterable[Examples]) -> Examples:
    return jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
