"""Brings generated images to the framing of the user's photos, where both are aligned."""

import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from detect_jax.auditing.statistics import correlations
from detect_jax.spaces.photos.reading import stretched

_SIDE, _SOFTENED = 48, 8
_SIZES, _SHIFTS = 2 ** np.linspace(-0.75, 0.75, 19), np.arange(-10, 11) / _SIDE
_ALIGNED, _CLOSER = 0.6, 0.15  # a correlation of the mean images, and what a move must add to it


class Framing(NamedTuple):
    size: float = 1.0  # of the generated image, in frames
    down: float = 0.0  # how far its centre is moved, likewise
    right: float = 0.0

    @classmethod
    def between(cls, generated: np.ndarray, photos: np.ndarray) -> "Framing":
        """By the details of their mean images. Both are uint8 [n, h, w, c]."""
        drawn, wanted = (_details(each) for each in (generated, photos))
        places = (np.arange(_SIDE) + 0.5) / _SIDE - 0.5

        def fit(size: float, down: float, right: float) -> float:
            rows, columns = (((places - x) / size + 0.5) * _SIDE - 0.5 for x in (down, right))
            moved = ndimage.map_coordinates(
                drawn, np.meshgrid(rows, columns, indexing="ij"), order=1
            )
            return float(correlations(moved.ravel(), wanted.ravel()))

        best = max(
            itertools.product(_SIZES.tolist(), *[_SHIFTS.tolist()] * 2), key=lambda x: fit(*x)
        )
        return cls(*best) if fit(*best) >= max(_ALIGNED, fit(1, 0, 0) + _CLOSER) else cls()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """uint8 [n, h, w, c], whose blurred edges are drawn out over what they leave empty."""
        if self == Framing() or not len(images):
            return images
        frame = np.array(images.shape[1:3])
        corner = frame * (0.5 - (0.5 + np.array([self.down, self.right])) / self.size)
        margin = int(np.ceil(max(0, *-corner, *(corner + frame / self.size - frame))))
        box = (*(corner + margin)[::-1], *(corner + margin + frame / self.size)[::-1])

        def framed(image: np.ndarray) -> np.ndarray:
            soft = ndimage.uniform_filter(image, (*frame // _SOFTENED + 1, 1))
            padded = np.pad(soft, ((margin, margin), (margin, margin), (0, 0)), "edge")
            padded[margin : margin + frame[0], margin : margin + frame[1]] = image
            picture = Image.fromarray(padded[..., 0] if image.shape[2] == 1 else padded)
            resized = picture.resize(image.shape[1::-1], Image.Resampling.BICUBIC, box)
            return np.atleast_3d(np.asarray(resized))

        return np.stack(list(map(framed, images)))


def _details(images: np.ndarray) -> np.ndarray:
    mean = stretched(images.mean(axis=0).round().astype(np.uint8), (_SIDE, _SIDE, 1))[..., 0] / 255
    return ndimage.gaussian_filter(mean, 0.7) - ndimage.gaussian_filter(mean, 3)
