"""A trial's unseen photos with their true groups, and the figures of a model's answers on them."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.real.building import logits_of, read_set
from benchmarks.real.trials import Trial
from benchmarks.real.truth import Model, by_agreement

Figures = dict[str, float]


class Unseen:
    """Of the cues that the `model` relies on. Rivals take turns on two folds of the subjects."""

    def __init__(self, trial: Trial, model: Model, folder: Path) -> None:
        self.images, table = read_set(folder, "unseen")
        self.labels, self._agreement = table["label"].to_numpy(), trial.agreement
        self._agrees = [
            table[f"cue_{cue.name}"].to_numpy() == (self.labels == cue.goes_with)
            for cue in trial.cues
            if cue.name in model.relies_on
        ]
        self.groups = np.unique([self.labels, *self._agrees], axis=1, return_inverse=True)[
            1
        ].ravel()
        subjects = table["subject"].to_pylist()
        is_first = np.array([zlib.crc32(str(each).encode()) % 2 == 0 for each in subjects])
        self.folds = (is_first, ~is_first)

    def figures(self, predictions: np.ndarray) -> Figures:
        """The accuracy where cue and label disagree, and at the training photos' agreement."""
        hits = predictions == self.labels
        agree, disagree = np.mean(
            [by_agreement(hits, self.labels, x) for x in self._agrees], axis=0
        )
        ordinary = self._agreement * agree + (1 - self._agreement) * disagree
        return {"disagrees": float(disagree), "ordinary": float(ordinary)}

    def of_file(self, path: Path) -> Figures:
        return self.figures(logits_of(path, self.images).argmax(axis=1))

    def worst_group(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        """Among the photos of a bool [n]."""
        hits, groups = (predictions == self.labels)[rows], self.groups[rows]
        return float(min(hits[groups == each].mean() for each in np.unique(groups)))

    def tuned(self, answers: Sequence[np.ndarray]) -> Figures:
        """Each fold is answered by the model whose worst group is best in the other."""
        chosen = np.zeros_like(self.labels)
        for fold in self.folds:
            chosen[fold] = max(answers, key=lambda x: self.worst_group(x, ~fold))[fold]
        return self.figures(chosen)
