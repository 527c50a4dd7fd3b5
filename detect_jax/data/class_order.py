"""How well a model's predictions bear out an order of the classes."""

import dataclasses
import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata


@dataclasses.dataclass(frozen=True)
class Evidence:
    """A model's answers on labelled images. An order [classes] gives each class's prediction.

    Every `z` is in standard deviations of what a model that ignores the images would reach.
    """

    classes: np.ndarray  # [n]
    predictions: np.ndarray  # [n]
    scores: np.ndarray  # [n, predictions], higher for the likelier

    def hits(self, order: np.ndarray) -> np.ndarray:
        return order[self.classes] == self.predictions

    def balanced_accuracy(self, order: np.ndarray) -> float:
        return float(self._weights @ self.hits(order))

    def chance(self, order: np.ndarray) -> float:
        """The balanced accuracy of the same predictions, shuffled."""
        return float(self._weights @ self._rates(order))

    def skill(self, order: np.ndarray) -> float:
        """The share of the way from chance to no errors."""
        chance = self.chance(order)
        return (self.balanced_accuracy(order) - chance) / max(1 - chance, 1e-9)

    @property
    def centre(self) -> np.ndarray:
        """[predictions]: the scores midway between the classes, whichever their order is."""
        medians = [
            np.median(self.scores[self.classes == c], axis=0) for c in np.unique(self.classes)
        ]
        return np.mean(medians, axis=0)

    def by_ranking(self) -> "Evidence":
        """With the predictions that the scores would give if no class were favoured."""
        return dataclasses.replace(self, predictions=(self.scores - self.centre).argmax(axis=1))

    def z(self, order: np.ndarray) -> float:
        """Of the hits, against all shuffles of the predictions."""
        return self._z(self.predictions[:, None] == order[np.unique(self.classes)])

    def z_of_ranks(self, order: np.ndarray) -> float:
        """Of the scores, which tell more than the hits of a model with a shortcut do."""
        return self._z(rankdata(self.scores[:, order[np.unique(self.classes)]], axis=0))

    def could_reach(self, order: np.ndarray, skill: float) -> bool:
        """Whether the images are too few to rule out this share of the way from chance to 1."""
        chance = self.chance(order)
        wanted = chance + skill * (1 - chance)
        error = math.sqrt(wanted * (1 - wanted) * (self._weights**2).sum())
        return (
            len(np.unique(self.classes)) < 2 or self.balanced_accuracy(order) + 2 * error > wanted
        )

    def learned(self, among: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """The best permutation of `among`, held-out hits [n], and whether two halves agree on it.

        With many classes and few images, the best permutation fits any predictions.
        """
        half = np.empty(len(self.classes), bool)
        half[np.argsort(self.classes, kind="stable")] = np.arange(len(half)) % 2
        first, second = self._best(among, half), self._best(among, ~half)
        held_out = np.where(half, self.hits(second), self.hits(first))
        enough = np.bincount(self.classes, minlength=len(among)).min() >= 2
        return self._best(among, half | True), held_out, enough and (first == second).all()

    def _best(self, among: np.ndarray, rows: np.ndarray) -> np.ndarray:
        classes, predictions = self.classes[rows], self.predictions[rows]
        seen = np.flatnonzero(np.isin(np.arange(len(among)), classes) | np.isin(among, predictions))
        is_class, is_output = classes[:, None] == seen, predictions[:, None] == among[seen]
        counts = (is_class * self._weights[rows, None]).T @ is_output
        order = among.copy()
        # A tie leaves a class where it is.
        order[seen] = among[seen][linear_sum_assignment(counts + 1e-9 * np.eye(len(seen)), True)[1]]
        return order

    def _z(self, gains: np.ndarray) -> float:
        """A permutation test of the gains [n, classes present] that the images' own classes get."""
        _, own, counts = np.unique(self.classes, return_inverse=True, return_counts=True)
        centred = gains - gains.mean(axis=0)
        centred = centred / counts
        centred = centred - (centred @ counts)[:, None] / len(own)
        variance = (centred**2 @ counts).sum() / max(len(own) - 1, 1)
        total = centred[np.arange(len(own)), own].sum()
        return float(total / math.sqrt(variance)) if variance > 1e-18 else 0.0

    def _rates(self, order: np.ndarray) -> np.ndarray:
        shares = np.bincount(self.predictions, minlength=self.scores.shape[1]) / len(self.classes)
        return shares[order[self.classes]]

    @property
    def _weights(self) -> np.ndarray:
        counts = np.bincount(self.classes)
        return 1 / (counts[self.classes] * np.count_nonzero(counts))


def z_of_gain(hits: np.ndarray, over: np.ndarray) -> float:
    """McNemar's test of two orders on the same images."""
    return float((int(hits.sum()) - int(over.sum())) / math.sqrt(max((hits != over).sum(), 1)))
