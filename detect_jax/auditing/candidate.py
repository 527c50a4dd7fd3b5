"""All that the audit knows of a source. tests/auditing/test_contract.py holds each to it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from detect_jax.auditing.hosts import Hosts
from detect_jax.metrics.threshold import TWO_KINDS, otsu, separation_of
from detect_jax.spaces.photos.family import Place
from detect_jax.spaces.photos.sample import Sample

TYPICAL, EXTREME = 1, 2  # sizes of an edit's amount
WITHOUT = "without it"  # a cue's `absent`, where nothing else takes its place
ANYWHERE = ("surroundings", "object", "subject", "image")  # the places of phrases


class Cue(NamedTuple):
    """What a source says of a candidate, before it is tested."""

    source: str  # whose channels they are, such as "photos" or "generator"
    family: str  # what kind of thing it is, as in "3 recurring marks were searched"
    key: str  # differs between candidates that edit differently, and is fit for a file's name
    channels: tuple[int, ...]  # numbered within the source, the leading one first
    names: tuple[str, ...]  # of those channels, as "layer:place"
    description: str | None  # without one, phrases, a judge or the edit's pixels name it
    absent: str  # images that score 0, in a word or two
    present: str  # and those that score 1
    place: Place
    is_real: bool = False  # whether both ends of its edit are real pixels, under one mask
    named_by: str = "channel"  # "words" if the description reads as a thing in a sentence
    # Where the phrases lie that may name it. If there are any, its pixels give no name.
    phrase_places: tuple[str, ...] = ()
    members: tuple[str, ...] = ()  # the names of a generator's channels that go under this one


class Edited(NamedTuple):
    images: np.ndarray  # uint8 [n, h, w, c]
    deltas: np.ndarray  # [n, channels]: how far each of the cue's channels was moved


class Candidate(Protocol):
    """Something that a model may rely on. A source only proposes it.

    It is made from the `discover` split alone, and gives no verdict. Its methods do not ask the
    model, and no row of their results depends on the other rows.
    """

    @property
    def cue(self) -> Cue: ...

    @property
    def hosts(self) -> Hosts | None:
        """The images that it can edit. None if the cue can only be observed."""
        ...

    @property
    def learned(self) -> Mapping[str, np.ndarray]:
        """What a later run needs to find the cue in other photos, beside its source's own files."""
        ...

    def score(self, sample: Sample) -> np.ndarray | None:
        """[n]: about 0 for a typical image without the cue, 1 for one with it, and NaN if unknown.

        None if the cue cannot be read off images at all.
        """
        ...

    def edited(self, rows: np.ndarray, amounts: np.ndarray) -> Edited:
        """The hosts' `rows`, each with less of the cue (a negative amount) or more.

        An amount of 0 leaves a host as it is. `TYPICAL` goes as far as typical images with the cue
        or without it, and `EXTREME` as far as unedited images ever go. An edit and its opposite
        differ in the cue alone, so each is the other's control.
        """
        ...


class Scaling(NamedTuple):
    """From a measure to a score, by the two groups into which Otsu's method splits it."""

    low: float
    gap: float

    @classmethod
    def of(cls, measures: np.ndarray) -> "Scaling":
        middle, gap, _ = otsu(np.clip(measures, *np.percentile(measures, (1, 99))))
        return cls(middle - gap / 2, gap + 1e-9)

    def __call__(self, measures: np.ndarray) -> np.ndarray:
        return (measures - self.low) / self.gap


def sides_of(scores: np.ndarray) -> np.ndarray:
    """[n]: 1 with the cue, -1 without it, and 0 in the unclear stretch between."""
    return (scores > 0.7).astype(int) - (scores < 0.3)


def degrees_of(scores: np.ndarray) -> np.ndarray:
    """[n], on the scale of `sides_of`. They are the sides, if the scores are of two kinds.

    Otherwise few images are on a wrong side, and the degrees among the rest tell much more.
    """
    if separation_of(scores) >= TWO_KINDS:
        return sides_of(scores)
    return np.clip(2 * scores - 1, -2, 2)


def four_groups(own: np.ndarray, sides: np.ndarray) -> list[np.ndarray]:
    """Bool [n] each: a class's `own` images on side 1, others on -1, then counter-examples."""
    return [(own == of) & (sides == side) for of, side in ((1, 1), (0, -1), (1, -1), (0, 1))]


def along(amounts: np.ndarray, typical: np.ndarray, extreme: np.ndarray) -> np.ndarray:
    """[n]: the steps for `amounts` [n], from the steps [n, 2] down and up to each kind of end."""
    rows, way, size = np.arange(len(amounts)), (amounts > 0).astype(int), np.abs(amounts)
    near, far = typical[rows, way], extreme[rows, way]
    return near * np.minimum(size, TYPICAL) + (far - near) * np.maximum(size - TYPICAL, 0)
