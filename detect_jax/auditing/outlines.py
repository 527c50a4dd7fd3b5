"""What an edit does to the outlines in a picture: it may leave them, move them or destroy them."""

import einops
import numpy as np
from scipy import ndimage

from detect_jax.core.tasks import Reference
from detect_jax.suite.cases import Oracle

THUMBNAIL = 32
_COARSE = 16  # so few pixels that blur or a fine pattern changes no outline
_FADED, _ELSEWHERE = 0.4, 0.5  # of the outlines' strength, and their cosine with those before
_RIM = 0.125  # the outer share of a picture


def shrunk(images: np.ndarray, side: int) -> np.ndarray:
    """[n, h, w, c] by a whole factor, to no less than `side`."""
    factor = max(min(images.shape[1:3]) // side, 1)
    whole = images[:, : images.shape[1] // factor * factor, : images.shape[2] // factor * factor]
    # Whole rows first, which NumPy vectorises.
    rows = einops.reduce(whole, "n (h y) w c -> n h w c", "mean", y=factor)
    return einops.reduce(rows, "n h (w x) c -> n h w c", "mean", x=factor)


def intact(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Bool [n]: whether the object is still there. A model may be lost on a picture without one."""
    first, second = _edges(before), _edges(after)
    was, now = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
    return (now >= _FADED * was) & ((first * second).sum(axis=1) >= _ELSEWHERE * was * now)


def while_intact(holds: Oracle, originals: np.ndarray) -> Oracle:
    def narrowed(images: np.ndarray, values: np.ndarray, before: Reference) -> np.ndarray:
        return holds(images, values, before) & intact(originals, images)

    return narrowed


def appearance_share(before: np.ndarray, after: np.ndarray) -> float:
    """How much of a change to a thumbnail [h, w, c] moves no outline.

    That is what a map of colours, a slope of light or a blur explains, and what lies on the rim.
    """
    height, width, planes = before.shape
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    inner = (np.maximum(np.abs(y), np.abs(x)) < 1 - 2 * _RIM).ravel()

    change = (after - before).reshape(-1, planes)

    def unexplained(image: np.ndarray) -> float:
        blurred = ndimage.gaussian_filter(image, (1, 1, 0))
        terms = np.dstack([image, blurred, y, x, np.ones_like(y)]).reshape(len(change), -1)[inner]
        return float(
            np.square(change[inner] - terms @ np.linalg.lstsq(terms, change[inner])[0]).sum()
        )

    return 1 - min(unexplained(before), unexplained(after)) / float(np.square(change).sum() + 1e-9)


def _edges(images: np.ndarray) -> np.ndarray:
    slopes = np.gradient(shrunk(images, _COARSE), axis=(1, 2))
    return np.sqrt(np.square(slopes).sum(axis=(0, 4))).reshape(len(images), -1)
