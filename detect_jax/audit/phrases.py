"""The vocabulary, scored on the user's photos. It finds attributes, and names other candidates."""

import functools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from detect_jax.audit.statistics import closeness_of
from detect_jax.core.progress import progress_bar
from detect_jax.encoders import vocabulary
from detect_jax.encoders.siglip import Siglip
from detect_jax.spaces.photos.photo_set import PhotoSet, Split

_SIDE = 160  # half the cost of 224 px; below it SigLIP's vectors fall apart
_SEEN_AMONG, _SEEN_IN = 100, 0.05  # a phrase counts if it is among that many best, in that share
_NEARLY = 0.85
_HOLDS = 0.45  # how well a name must fit photos that did not choose it


class Name(NamedTuple):
    present: str
    absent: str | None  # what photos without it show instead
    place: str


class Phrases:
    """A phrase scores against its alternatives, or else against all the others."""

    def __init__(self, encoder: Siglip, dataset: PhotoSet) -> None:
        self.encoder, self.dataset, self.all = encoder, dataset, vocabulary.phrases()
        self._side = round(_SIDE * encoder.side / 224)
        with progress_bar("Reading the vocabulary", len(self.all)) as advance:
            texts = encoder.texts([each.prompt for each in self.all], advance)
        with progress_bar("Describing photos", len(dataset)) as advance:
            self.vectors = encoder.images(dataset.pixels, self._side, advance)
        self.texts, self.directions = texts, texts - texts.mean(axis=0)
        for group in (each for each in vocabulary.groups() if each.alternatives):
            own = np.array([each.group is group for each in self.all])
            self.directions[own] = texts[own] - texts[own].mean(axis=0)
        # Many phrases rise and fall with a cue, but few of them are in the photos at all.
        likeness = self.vectors[dataset.rows(Split.DISCOVER)] @ texts.T
        bar = np.partition(likeness, -_SEEN_AMONG, axis=1)[:, -_SEEN_AMONG, None]
        self.seen = (likeness >= bar).mean(axis=0) >= _SEEN_IN

    def vectors_of(self, images: np.ndarray) -> np.ndarray:
        """Unit vectors [n, width] of uint8 images."""
        if images is self.dataset.pixels:
            return self.vectors
        return self.encoder.images(images, self._side)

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
        is_opposed = rivals[opposite] and fits[opposite] <= -_HOLDS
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
        if checked[high] < _HOLDS:
            return None
        text, group = self.all[high]
        is_opposed = (
            checked[low] <= -_HOLDS and self.all[low].group.place == group.place == "surroundings"
        )
        return Name(text, self.all[low].text if is_opposed else None, group.place)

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
