"""Groups of photos by label and cue: how they are split, and how they are made to weigh alike."""

import numpy as np

from detect_jax.spaces.photos.photo_set import in_turns

_SMALLEST_WEIGHED = 5  # a group of fewer photos weighs less, or one wrong measure would rule
_ROUNDS = 20


def cells_of(labels: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """[n]: a number for each combination of a label and the cues' `sides` [n, cues]."""
    return np.unique(np.column_stack([labels, sides]), axis=0, return_inverse=True)[1].ravel()


def split_evenly(cells: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Bool [n]: a random `share` of every cell, so that a rare one is in both parts."""
    order = np.lexsort((np.random.default_rng(seed).random(len(cells)), cells))
    taken = np.empty(len(cells), bool)
    taken[order] = np.diff(np.round(share * np.arange(len(cells) + 1))) > 0
    return taken


def at_most(cells: np.ndarray, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows that keep the rare cells whole, and how many photos each of them stands for."""
    order = np.random.default_rng(seed).permutation(len(cells))
    rows = np.sort(order[in_turns(cells[order])][:most])
    return rows, np.bincount(cells)[cells[rows]] / np.bincount(cells[rows])[cells[rows]]


def evened(labels: np.ndarray) -> np.ndarray:
    """Rows in which smaller classes are repeated up to the largest."""
    classes, counts = np.unique(labels, return_counts=True)
    return np.concatenate([np.resize(np.flatnonzero(labels == x), counts.max()) for x in classes])


def balanced(labels: np.ndarray, sides: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weights under which no cue says anything of the label, and each class keeps its share.

    Within each class, both sides of every cue come to weigh the same. With several cues that is
    found by raking (Deming and Stephan, 1940), since most of their combinations have no photo.
    """
    weights = weights.astype(float)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        # A photo in between counts with the most of its class.
        usual = np.where(sides[own].sum(axis=0) > 0, 1, -1)
        is_high, total = np.where(sides[own], sides[own], usual).T > 0, weights[own].sum()
        for group in np.tile(is_high[::-1], (_ROUNDS, 1)).astype(int):  # the strongest cue last
            wanted = np.minimum(np.bincount(group, minlength=2), _SMALLEST_WEIGHED)
            now = np.bincount(group, weights[own], 2)
            weights[own] *= total * wanted[group] / wanted.sum() / now[group]
    return weights / weights.mean()


def usualness(labels: np.ndarray, sides: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[n], from 1 for a photo whose cues all go with its label to -1 for one against them.

    It is 0 where a cue says nothing of the label.
    """
    if not sides.shape[1]:
        return np.zeros(len(labels))
    members = (labels[:, None] == np.unique(labels)) * weights[:, None]
    means = members.T @ sides / members.sum(axis=0)[:, None]
    leanings = (means - means.mean(axis=0))[members.argmax(axis=1)]
    return (sides * leanings).mean(axis=1)
