"""The vocabulary, scored on the user's photos. It finds attributes, and names other candidates."""

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from detect_jax.auditing.statistics import closeness_of
from detect_jax.core.progress import progress_bar
from detect_jax.encoders import vocabulary
from detect_jax.encoders.siglip import Siglip
from detect_jax.spaces.photos.photo_set import Split
from detect_jax.spaces.photos.sample import Sample

_SIDE = 160  # half the cost of 224 px; below it SigLIP's vectors fall apart
_SEEN_AMONG, _SEEN_IN = 100, 0.05  # a phrase counts if it is among that many best, in that share
_NEARLY, _AMONG = 0.85, 3
HOLDS = 0.45  # how well a name must fit photos that did not choose it

Sides = Sequence[np.ndarray]  # uint8 [n, h, w, c] without a cue, and with it


class Name(NamedTuple):
    present: str
    absent: str | None  # what photos without it show instead
    place: str


class Described(Protocol):
    """Photos, or a generator's images."""

    @property
    def sample(self) -> Sample: ...

    @property
    def classes(self) -> np.ndarray: ...

    def rows(self, split: Split) -> np.ndarray: ...


class Reader:
    """SigLIP's image tower, as the audit uses it."""

    def __init__(self, encoder: Siglip) -> None:
        self.encoder = encoder

    def vectors(self, sample: Sample) -> np.ndarray:
        """Unit vectors [n, width]."""
        side = round(_SIDE * self.encoder.side / 224)
        with progress_bar("Describing photos", len(sample)) as advance:
            return self.encoder.images(sample.pixels, side, advance)


class Phrases:
    """A phrase scores against its alternatives, or else against all the others."""

    def __init__(self, encoder: Siglip, dataset: Described) -> None:
        self.encoder, self.dataset, self.all = encoder, dataset, vocabulary.phrases()
        self.reader = Reader(encoder)
        with progress_bar("Reading the vocabulary", len(self.all)) as advance:
            texts = encoder.texts([each.prompt for each in self.all], advance)
        self.vectors = dataset.sample.once(self.reader.vectors)
        self.texts, self.directions = texts, texts - texts.mean(axis=0)
        for group in (each for each in vocabulary.groups() if each.alternatives):
            own = np.array([each.group is group for each in self.all])
            self.directions[own] = texts[own] - texts[own].mean(axis=0)
        self.seen = self.are_seen(texts)

    def are_seen(self, texts: np.ndarray) -> np.ndarray:
        """Bool [n] for the vectors of texts. Many rise and fall with a cue, but few are there."""
        return self.fit(texts, self.dataset.rows(Split.DISCOVER)).mean(axis=0) >= _SEEN_IN

    def fit(self, texts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Bool [rows, texts]: whether a text would be among a photo's best phrases."""
        vectors = self.vectors[rows]
        bar = np.partition(vectors @ self.texts.T, -_SEEN_AMONG, axis=1)[:, -_SEEN_AMONG, None]
        return vectors @ texts.T >= bar

    @functools.cached_property
    def scores(self) -> np.ndarray:
        """[photos, phrases]."""
        return self.vectors @ self.directions.T

    def named(self, phrase: int) -> Name:
        """With the alternative that is most unlike it in these photos, if it has any."""
        group = self.all[phrase].group
        rivals = np.array([group.alternatives and each.group is group for each in self.all])
        fits = self._fits(self.scores[:, phrase], Split.DISCOVER)
        opposite = int(np.where(rivals & self.seen, fits, 0).argmin())
        is_opposed = rivals[opposite] and fits[opposite] <= -HOLDS
        return Name(
            self.all[phrase].text, self.all[opposite].text if is_opposed else None, group.place
        )

    def name_for(self, scores: np.ndarray, places: Collection[str]) -> Name | None:
        """For a cue with these `scores` [photos], from the phrases of those places.

        It is chosen on the `discover` split, and has to hold on the `confirm` split.
        """
        allowed = self.seen & np.array([each.group.place in places for each in self.all])
        chosen, checked = (allowed * self._fits(scores, x) for x in (Split.DISCOVER, Split.CONFIRM))
        high, low = (self._plainest(sign * chosen, sign * scores) for sign in (1, -1))
        if checked[high] < HOLDS:
            return None
        text, group = self.all[high]
        is_opposed = (
            checked[low] <= -HOLDS and self.all[low].group.place == group.place == "surroundings"
        )
        return Name(text, self.all[low].text if is_opposed else None, group.place)

    def name_for_scenes(self, chosen_on: Sides, checked_on: Sides) -> Name | None:
        """The phrase that most sets two kinds of surroundings apart, if it does in others too."""
        allowed = np.flatnonzero([each.group.place == "surroundings" for each in self.all])

        def gains(sides: Sides) -> np.ndarray:
            without, with_it = (self.reader.vectors(Sample(x)).mean(axis=0) for x in sides)
            return self.texts[allowed] @ (with_it - without)

        best = gains(chosen_on).argmax()
        if best not in np.argsort(-gains(checked_on))[:_AMONG]:
            return None
        return Name(self.all[allowed[best]].text, None, "surroundings")

    def _plainest(self, fits: np.ndarray, scores: np.ndarray) -> int:
        """Of the phrases that fit nearly best, that which is most in the cue's photos alone."""
        rows = self.dataset.rows(Split.DISCOVER)
        has_it = scores[rows] >= scores[rows].mean()
        shown, otherwise = (x @ self.vectors[rows] / max(x.sum(), 1) for x in (has_it, ~has_it))
        plainness = self.texts @ (shown + (shown - otherwise))
        return int(np.where(fits >= _NEARLY * fits.max(), plainness, -np.inf).argmax())

    def _fits(self, scores: np.ndarray, split: Split) -> np.ndarray:
        """[phrases]. Within the classes too, or a class's own name would fit all its cues."""
        rows = self.dataset.rows(split)
        return closeness_of(self.scores[rows], scores[rows], self.dataset.classes[rows])
