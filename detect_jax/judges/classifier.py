"""A reference model as the judge: one that is trusted not to share the shortcuts under test."""

import hashlib
from collections.abc import Callable

import numpy as np

from detect_jax.core.tasks import Task
from detect_jax.judges.base import Vote

_REMEMBERED_IMAGES = 4096


class ClassifierJudge:
    """Finds an edit relevant when it moves the reference model's confidence by `threshold`.

    It finds one irrelevant below half of that, and abstains in between: an edit that nearly
    counts as relevant is no evidence of a shortcut. It also abstains on images that are within
    `min_margin` of the reference model's own boundary.

    Args:
        model: From images to the values that `task` has read.
        labels: For each of its predictions, that of the model under test, if they differ.
    """

    costly = False

    def __init__(
        self,
        model: Callable[[np.ndarray], np.ndarray],
        task: Task,
        threshold: float,
        min_margin: float,
        labels: np.ndarray | None = None,
    ) -> None:
        self._model, self._task, self._labels = model, task, labels
        self._threshold, self._min_margin = threshold, min_margin
        self._is_symmetric = False
        self._seen: dict[bytes, np.ndarray] = {}

    def relevance(self, originals: np.ndarray, edited: np.ndarray) -> list[Vote]:
        if not len(edited):
            return []
        before, after = self._values(originals), self._values(edited)
        reference = self._task.reference(before)
        effect = self._task.effect(after, reference)
        # As a share of the larger confidence, or a small rise from a low one would be relevant.
        effect = np.abs(effect) / (1 - effect.clip(max=0) if self._is_symmetric else 1)
        changed = (effect > self._threshold) | (self._task.margin(after, reference) < 0)
        votes = np.select(
            [~self._sure(before), changed, effect <= self._threshold / 2],
            [Vote.ABSTAIN, Vote.RELEVANT, Vote.IRRELEVANT],
            Vote.ABSTAIN,
        )
        return [Vote(vote) for vote in votes]

    def label(self, images: np.ndarray) -> np.ndarray:
        if not len(images):
            return np.zeros(0)
        values = self._values(images)
        said = self._task.predict(values)
        said = said if self._labels is None else self._labels[said.astype(int)]
        return np.where(self._sure(values), said, np.nan)

    def count_by_margin(self) -> None:
        self._task, self._is_symmetric = self._task.by_margin(), True

    def name_change(self, originals: np.ndarray, edited: np.ndarray) -> str | None:
        return None

    def _sure(self, values: np.ndarray) -> np.ndarray:
        if not self._task.classifies:
            return np.isfinite(values).all(axis=1)
        return self._task.certainty(values) >= self._min_margin

    def _values(self, images: np.ndarray) -> np.ndarray:
        """Cached, since every edit of a seed comes with the same original."""
        if len(self._seen) > _REMEMBERED_IMAGES:
            self._seen.clear()
        keys = [hashlib.sha256(image.tobytes()).digest() for image in images]
        if new := {key: row for row, key in enumerate(keys) if key not in self._seen}:
            self._seen.update(zip(new, self._model(images[list(new.values())]), strict=True))
        return np.stack([self._seen[key] for key in keys])
