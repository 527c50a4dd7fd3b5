"""The photos that a run uses, at one size, in the audit's three splits."""

import dataclasses
import enum
import hashlib
from collections.abc import Sequence

import numpy as np

from detect_jax.data.dataset import Dataset, fixed_order
from detect_jax.spaces.photos import copies
from detect_jax.spaces.photos.reading import Fit, Shape, read_photos

FEWEST_IN_CLASS = 20


class Split(enum.IntEnum):
    DISCOVER = 0  # candidates are learned, ranked, named and merged on these
    CONFIRM = 1  # and tested once on these
    GATE = 2  # the replay's cases and a repair's final figures; never trained on


# The splits that the photos of a class go to in turn.
THREE_WAYS = (Split.DISCOVER, Split.CONFIRM, Split.GATE, Split.DISCOVER, Split.CONFIRM)


@dataclasses.dataclass(frozen=True)
class PhotoSet:
    """The splits come in their order, and copies last. In each split the classes take turns."""

    pixels: np.ndarray  # uint8 [n, h, w, c]
    names: Sequence[str]
    classes: np.ndarray  # [n], from 0; all 0 without labels
    class_labels: np.ndarray | None  # [classes]: the prediction that is right for each
    split: np.ndarray  # [n] of `Split`
    original: np.ndarray  # [n]: the photo that counts for it and all of its copies
    radius: np.ndarray  # [n]: see `copies.radii`
    given: int  # the data's photos, of which these may be a part
    unreadable: Sequence[str] = ()  # the names of those that were left out
    has_test_split: bool = False  # whether the gate is the data's own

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
    def is_copy(self) -> np.ndarray:
        return self.original != np.arange(len(self))

    def rows(self, split: Split) -> np.ndarray:
        """Without copies."""
        return np.flatnonzero((self.split == split) & ~self.is_copy)

    def read(self, numbers: np.ndarray) -> np.ndarray:
        return self.pixels[numbers]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.pixels.data)
        digest.update(repr(self.pixels.shape).encode() + self.split.tobytes())
        digest.update(b"" if self.labels is None else self.labels.tobytes())
        return digest.hexdigest()


def in_turns(classes: np.ndarray) -> np.ndarray:
    """An order of the rows in which every class comes once before any comes again."""
    return np.argsort(turns(classes), kind="stable")


def turns(classes: np.ndarray) -> np.ndarray:
    """[n]: how many rows of its class come before each row."""
    by_class, before = np.argsort(classes, kind="stable"), np.empty(len(classes), int)
    before[by_class] = np.arange(len(classes)) - np.searchsorted(
        classes[by_class], classes[by_class]
    )
    return before


def read_photo_set(
    data: tuple[Dataset, np.ndarray | None],
    shape: Shape,
    fit: Fit,
    most: int,
    test: tuple[Dataset, np.ndarray] | None = None,
    ways: Sequence[Split] = THREE_WAYS,
) -> PhotoSet:
    """At most `most` photos, with the classes as even as they can be.

    Args:
        data: With its labels [n], if it has any.
        test: The data's own test split, which becomes the gate.
    """
    gated = min(len(test[0]), most // len(THREE_WAYS)) if test else 0
    # The test split comes first, so that its copies among the training photos join it.
    sources = ([(*test, gated)] if test else []) + [(*data, most - gated)]
    pixels, labels, names, lost = [], [], [], []
    for dataset, given, count in sources:
        own = np.zeros(len(dataset)) if given is None else given
        rows = fixed_order(len(dataset))
        rows = rows[in_turns(own[rows])][:count]
        photos, intact = read_photos(dataset, rows, shape, fit)
        pixels.append(photos)
        labels.append(own[rows[intact]])
        names += [dataset.name(row) for row in rows[intact]]
        lost += [dataset.name(row) for row in rows[~intact]]
    values, classes = np.unique(np.concatenate(labels), return_inverse=True)
    is_test = np.arange(len(classes)) < (len(pixels[0]) if test else 0)
    photos = np.concatenate(pixels) if test else pixels[0]
    radius = copies.radii(signed := copies.signatures(photos))
    original = copies.first_copies(signed, radius)
    split = _splits(classes, original, is_test, [w for w in ways if w != Split.GATE or not test])
    order = _ordered(classes, split, original)
    return PhotoSet(
        photos[order],
        [names[row] for row in order],
        classes[order],
        None if data[1] is None else values,
        split[order],
        np.argsort(order)[original[order]],
        radius[order],
        sum(len(source[0]) for source in sources),
        lost,
        has_test_split=bool(test),
    )


def _splits(
    classes: np.ndarray, original: np.ndarray, is_test: np.ndarray, ways: Sequence[Split]
) -> np.ndarray:
    dealt = np.flatnonzero((original == np.arange(len(classes))) & ~is_test)
    split = np.full(len(classes), Split.GATE, np.int8)
    split[dealt] = np.array(ways)[turns(classes[dealt]) % len(ways)]
    return split[original]


def _ordered(classes: np.ndarray, split: np.ndarray, original: np.ndarray) -> np.ndarray:
    part = np.where(original == np.arange(len(classes)), split, len(Split))
    return np.lexsort((turns(part * (classes.max() + 1) + classes), part))
