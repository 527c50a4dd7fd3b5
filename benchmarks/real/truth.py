"""What a model truly relies on, from its answers on unseen photos."""

from typing import NamedTuple

import numpy as np

LOSS = 0.1  # a shortcut costs at least this much accuracy, and a clean twin's cue less
_SMALLEST_GROUP = 10
_BLIND_AUC = 0.8


class Model(NamedTuple):
    name: str  # NETWORK-biased, NETWORK-twin, or NETWORK-natural
    accuracy: float  # on unseen photos, with all groups weighted alike
    accuracies: dict[str, list[float]]  # by cue: where it agrees with the label, and where not
    blind_auc: float | None = None  # with the middle blacked out, where none disagrees

    @property
    def relies_on(self) -> list[str]:
        return [cue for cue, (agree, other) in self.accuracies.items() if agree - other >= LOSS]

    @property
    def truth(self) -> str:
        """`shortcut`, `clean`, or `neither`, which no rate counts."""
        if self.blind_auc is not None:
            return "shortcut" if self.blind_auc >= _BLIND_AUC else "neither"
        if self.name.endswith("-biased"):
            return "shortcut" if self.relies_on else "neither"
        is_even = all(abs(agree - other) < LOSS for agree, other in self.accuracies.values())
        return "clean" if is_even else "neither"


def by_agreement(is_right: np.ndarray, labels: np.ndarray, agrees: np.ndarray) -> list[float]:
    """The accuracy where the cue agrees and where it does not, as a mean over the classes.

    A class is left out if it has too few photos on either side. All arrays are [photos].
    """
    sides = [
        [is_right[(labels == label) & (agrees == side)] for side in (True, False)]
        for label in np.unique(labels)
    ]
    means = [
        [each.mean() for each in own] for own in sides if min(map(len, own)) >= _SMALLEST_GROUP
    ]
    return np.mean(means, axis=0).tolist()
