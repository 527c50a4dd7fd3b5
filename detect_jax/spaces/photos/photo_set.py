"""The photos that a run uses, at one size, in the audit's three splits."""

import dataclasses
import enum
import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from detect_jax.core.batches import slices
from detect_jax.core.progress import progress_bar
from detect_jax.data.dataset import fixed_order
from detect_jax.spaces.photos import copies
from detect_jax.spaces.photos.reading import Fit, Shape
from detect_jax.spaces.photos.sample import Labelled, Sample, merged

FEWEST_IN_CLASS = 20
_AT_ONCE = 128


class Split(enum.IntEnum):
    DISCOVER = 0  # candidates are learned, ranked, named and merged on these
    CONFIRM = 1  # and tested once on these
    GATE = 2  # the replay's cases and a repair's final figures; never trained on


# The splits that the photos of a class go to in turn.
THREE_WAYS = (Split.DISCOVER, Split.CONFIRM, Split.GATE, Split.DISCOVER, Split.CONFIRM)


class Unread(NamedTuple):
    """Photos of the data that the audit did not sample."""

    data: Labelled
    rows: np.ndarray
    is_test: bool


@dataclasses.dataclass(frozen=True)
class PhotoSet:
    """The splits come in their order, and copies last. In each split the classes take turns."""

    sample: Sample
    names: Sequence[str]
    labels: np.ndarray | None  # [n]: the prediction that is right
    classes: np.ndarray  # [n], from 0; all 0 without labels
    class_labels: np.ndarray  # [classes]: the label that stands for each
    split: np.ndarray  # [n] of `Split`
    original: np.ndarray  # [n]: the photo that counts for it and all of its copies
    radius: np.ndarray  # [n]: see `copies.radii`
    subjects: np.ndarray  # text [n]; empty where a photo stands alone
    units: np.ndarray  # [n]: equal for one subject's photos and their copies, which count as one
    fit: Fit
    unread: Sequence[Unread]
    unreadable: Sequence[str]  # the names of those that were left out

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def pixels(self) -> np.ndarray:
        """uint8 [n, h, w, c]."""
        return self.sample.pixels

    @property
    def shape(self) -> Shape:
        _, height, width, planes = self.pixels.shape
        return height, width, planes

    @property
    def given(self) -> int:
        """The data's photos, of which these may be a part."""
        return sum(len(each.data.dataset) for each in self.unread)

    @property
    def has_test_split(self) -> bool:
        """Whether the gate is the data's own."""
        return any(each.is_test for each in self.unread)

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
    data: Labelled,
    shape: Shape,
    fit: Fit,
    most: int,
    test: Labelled | None = None,
    ways: Sequence[Split] = THREE_WAYS,
) -> PhotoSet:
    """At most `most` photos, with the classes as even as they can be.

    Args:
        test: The data's own test split, which becomes the gate.
    """
    gated = min(np.isfinite(test.classes).sum(), most // len(THREE_WAYS)) if test else 0
    # The test split comes first, so that its copies among the training photos join it.
    sources = ([(test, gated)] if test else []) + [(data, most - gated)]
    samples, columns, unread, lost = [], [], [], list[str]()
    for source, count in sources:
        wanted = _sampled(source, count)
        with progress_bar("Reading photos", len(wanted)) as advance:
            parts = [
                source.read(wanted[x], shape, fit, advance) for x in slices(len(wanted), _AT_ONCE)
            ]
        samples += [sample for sample, _ in parts]
        rows = np.concatenate([wanted[:0], *(rows for _, rows in parts)])
        del parts
        labels = source.classes if source.labels is None else source.labels
        names = np.array([source.dataset.name(row) for row in rows], object)
        columns.append((names, labels[rows], source.classes[rows], source.subjects(rows)))
        rest = np.setdiff1d(np.arange(len(source.dataset)), wanted)
        unread.append(Unread(source, rest, source is test))
        lost += map(source.dataset.name, np.setdiff1d(wanted, rows))
    names, labels, groups, subjects = map(np.concatenate, zip(*columns, strict=True))
    class_labels, classes = np.unique(groups, return_inverse=True)
    is_test = np.arange(len(classes)) < (len(columns[0][0]) if test else 0)
    radius = copies.radii(signed := np.concatenate([copies.signatures(x.pixels) for x in samples]))
    units = _units(original := copies.first_copies(signed, radius, subjects), subjects)
    sizes = np.bincount(units, original == np.arange(len(units)), len(units))
    split = _splits(classes, sizes, is_test, [w for w in ways if w != Split.GATE or not test])
    order = _ordered(classes, split := split[units], original)
    return PhotoSet(
        merged(samples, order),
        names[order].tolist(),
        None if data.labels is None else labels[order].astype(float),
        classes[order],
        class_labels,
        split[order],
        np.argsort(order)[original[order]],
        radius[order],
        subjects[order],
        units[order],
        fit,
        unread,
        lost,
    )


def _sampled(data: Labelled, count: int) -> np.ndarray:
    """The classes take turns, and within a class the subjects do."""
    rows, classes = fixed_order(len(data.dataset)), data.classes
    rows = rows[np.isfinite(classes[rows])]
    rows = rows[in_turns(_first_of_subject(data.subjects(rows)))]
    return rows[in_turns(classes[rows])][:count]


def _first_of_subject(subjects: np.ndarray) -> np.ndarray:
    _, first, subject = np.unique(subjects, return_index=True, return_inverse=True)
    return np.where(subjects == "", np.arange(len(subjects)), first[subject])


def _units(original: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """[n]: the first photo that each is tied to, by copies and subjects in any chain."""
    each = np.arange(len(original))
    ends = (np.r_[each, each], np.r_[original, _first_of_subject(subjects)])
    links = sparse.coo_array((np.ones(2 * len(each)), ends), (len(each),) * 2)
    _, group = sparse.csgraph.connected_components(links, False)
    return np.unique(group, return_index=True)[1][group]


def _splits(
    classes: np.ndarray, sizes: np.ndarray, is_test: np.ndarray, ways: Sequence[Split]
) -> np.ndarray:
    """Of each unit's first photo, which alone has a size. Large units are dealt first."""
    dealt = np.flatnonzero((sizes > 0) & ~is_test)
    dealt = dealt[np.argsort(-sizes[dealt], kind="stable")]
    split = np.full(len(classes), Split.GATE, np.int8)
    split[dealt] = np.array(ways)[turns(classes[dealt]) % len(ways)]
    return split


def _ordered(classes: np.ndarray, split: np.ndarray, original: np.ndarray) -> np.ndarray:
    part = np.where(original == np.arange(len(classes)), split, len(Split))
    return np.lexsort((turns(part * (classes.max() + 1) + classes), part))
