"""What every judge answers."""

import enum
from typing import Protocol

import numpy as np


class Vote(enum.StrEnum):
    RELEVANT = "relevant"
    IRRELEVANT = "irrelevant"
    ABSTAIN = "abstain"


class Judge(Protocol):
    """Runs on the host, on [n, h, w, c] images in [0, 1], and may abstain.

    Attributes:
        costly: Whether an answer takes so much time or money that none should be asked in vain.
    """

    costly: bool

    def relevance(self, originals: np.ndarray, edited: np.ndarray) -> list[Vote]:
        """For each pair, whether the edit changed what the task is about."""
        ...

    def label(self, images: np.ndarray) -> np.ndarray:
        """The true answers [n], as the task's `predict` gives them. NaN is an abstention."""
        ...

    def name_change(self, originals: np.ndarray, edited: np.ndarray) -> str | None:
        """A few words for what these edits, the clearest first, have in common."""
        ...
