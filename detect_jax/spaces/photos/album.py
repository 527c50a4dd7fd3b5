"""The photos that a run uses, at one size: half for the search, and half held out from it."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from detect_jax.data.dataset import Dataset, fixed_order
from detect_jax.spaces.photos.reading import Fit, Shape, read_photos

FEWEST_IN_CLASS = 20


@dataclasses.dataclass(frozen=True)
class Album:
    """The search's photos come first. In each part the classes take turns."""

    pixels: np.ndarray  # uint8 [n, h, w, c]
    names: Sequence[str]
    classes: np.ndarray  # [n], from 0; all 0 without labels
    class_labels: np.ndarray | None  # [classes]: the prediction that is right for each
    searched: int
    unreadable: Sequence[str] = ()  # the names of those that were left out
    model_labelled: bool = False

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def shape(self) -> Shape:
        _, height, width, planes = self.pixels.shape
        return height, width, planes

    @property
    def labels(self) -> np.ndarray | None:
        return None if self.class_labels is None else self.class_labels[self.classes].astype(float)

    @property
    def held_out(self) -> np.ndarray:
        return np.arange(self.searched, len(self))

    def read(self, numbers: np.ndarray) -> np.ndarray:
        return self.pixels[numbers]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.pixels.data)
        digest.update(repr((self.pixels.shape, self.searched)).encode())
        digest.update(b"" if self.labels is None else self.labels.tobytes())
        return digest.hexdigest()


def in_turns(classes: np.ndarray) -> np.ndarray:
    """An order of the rows in which every class comes once before any comes again."""
    return np.argsort(_turns(classes), kind="stable")


def _turns(classes: np.ndarray) -> np.ndarray:
    """[n]: how many rows of its class come before each row."""
    by_class, turns = np.argsort(classes, kind="stable"), np.empty(len(classes), int)
    turns[by_class] = np.arange(len(classes)) - np.searchsorted(
        classes[by_class], classes[by_class]
    )
    return turns


def make_album(
    dataset: Dataset, labels: np.ndarray | None, shape: Shape, fit: Fit, most: int
) -> Album:
    """At most `most` photos, with the classes as even as they can be. Labels are [n] or None."""
    values, classes = np.unique(
        np.zeros(len(dataset)) if labels is None else labels, return_inverse=True
    )
    # Without labels there is no evidence to hold out for.
    rows, is_held = _halves(classes, most, holds_out=labels is not None)
    pixels, readable = read_photos(dataset, rows, shape, fit)
    names, lost = ([dataset.name(row) for row in rows[kept]] for kept in (readable, ~readable))
    rows, searched = rows[readable], int(np.sum(~is_held[readable]))
    return Album(pixels, names, classes[rows], None if labels is None else values, searched, lost)


def album_of(pixels: np.ndarray, labels: np.ndarray) -> Album | None:
    """Of uint8 images that a model labelled, without rare classes and NaN. It takes two classes."""
    values, counts = np.unique(labels[~np.isnan(labels)], return_counts=True)
    if len(values := values[counts >= FEWEST_IN_CLASS]) < 2:
        return None
    numbers = np.flatnonzero(np.isin(labels, values))
    classes = np.searchsorted(values, labels[numbers])
    rows, is_held = _halves(classes, len(classes), holds_out=True)
    names = [f"image {number}" for number in numbers[rows]]
    searched = int(np.sum(~is_held))
    return Album(pixels[numbers[rows]], names, classes[rows], values, searched, model_labelled=True)


def _halves(classes: np.ndarray, most: int, holds_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """The album's rows in its order, and which of them are held out."""
    rows = fixed_order(len(classes))
    rows = rows[in_turns(classes[rows])][:most]
    is_held = (_turns(classes[rows]) % 2 == 1) & holds_out
    return np.concatenate([rows[~is_held], rows[is_held]]), np.sort(is_held)
