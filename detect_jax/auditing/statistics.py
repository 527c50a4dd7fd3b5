"""The effect of a cue on the task's per-example score, by its edit and in real images.

Scores come as shares of the gap between the classes. The class that a cue favours and the others
weigh alike, so a cue that only makes images harder, and pulls both towards the boundary, cancels.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

GOES_WITH = 0.4  # the correlation from which a cue goes with a label


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Estimate(NamedTuple):
    value: float
    variance: float
    freedom: float
    third: float = 0.0  # the third cumulant of its error

    def interval(self, below: float, above: float) -> Interval:
        """With these risks that the lower bound is wrong, and that the upper one is."""
        down, up = -special.stdtrit(self.freedom, (below, above))
        # Scores trail off towards the boundary, so a few of them can feign an effect. Cornish and
        # Fisher's term allows for that.
        down += max(self.third / self.variance**1.5, 0) * (down**2 - 1) / 6
        low, high = self.value + np.array([-down, up]) * self.variance**0.5
        return Interval(self.value, float(low), float(high))


def class_gaps(scores: np.ndarray, own: np.ndarray) -> np.ndarray:
    """[classes]: how far scores [n, classes] put each class's `own` images from the others.

    With one class, the others are taken to mirror it. A model that hardly tells a class apart
    gets its scores' spread, or any trifle would be a large share.
    """
    inside, outside = ((scores * rows).sum(0) / rows.sum(0).clip(1) for rows in (own, ~own))
    gaps = inside - np.where(own.all(axis=0), -inside, outside)
    return np.maximum(gaps, scores.std(axis=0) + 1e-6)


def towards(changes: np.ndarray, own: int, members: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """[n]: what of an edit's `changes` [n, classes] goes to that class in particular.

    An edit that only spoils an image of another class brings all the rest nearer alike.
    """
    bystanders = ~members & ~members[:, [own]] & (np.arange(len(gaps)) != own)
    shared = (changes * gaps * bystanders).sum(axis=1) / bystanders.sum(axis=1).clip(1)
    return changes[:, own] - shared / gaps[own]


def edit_effect(
    changes: np.ndarray, own: np.ndarray, units: np.ndarray | None = None
) -> Estimate | None:
    """From each host's score with the cue less that without [n], and which are of its class."""
    changes, own = _by_unit(changes, units, own)
    halves = [x for x in (changes[own], changes[~own]) if len(x) > 1]
    return _mean([Estimate(x.mean(), x.var(ddof=1) / len(x), len(x) - 1) for x in halves])


def observed_effect(
    scores: np.ndarray,
    sides: np.ndarray,
    classes: np.ndarray,
    own: np.ndarray,
    units: np.ndarray | None = None,
) -> Estimate | None:
    """How much higher images with the cue (side 1) score than those of their class without (-1).

    A cue that comes by degrees has other `sides` too, and this is then a regression's slope. Images
    at 0 are left out. None if the cue varies in no class.
    """
    keys = (np.sign(sides), classes, own)
    scores, _, classes, own = _by_unit(scores, units, *keys)
    sides = _by_unit(sides, units, *keys)[0]
    halves = (half & (sides != 0) for half in (own, ~own))
    found = (_within_classes(scores[rows], sides[rows] / 2, classes[rows]) for rows in halves)
    return _mean([each for each in found if each])


def spread_within(scores: np.ndarray, classes: np.ndarray, own: np.ndarray) -> float:
    """The deviation of scores [n] in their classes. A class and the others weigh alike here too."""
    halves = (centred(scores[x], classes[x]) for x in (own, ~own) if x.any())
    return float(np.mean([each.var() for each in halves]) ** 0.5)


def centred(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """[n, ...], less the mean of each one's class."""
    members = classes == np.arange(classes.max(initial=0) + 1)[:, None]
    return values - ((members / members.sum(axis=1, keepdims=True).clip(1)) @ values)[classes]


def correlations(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[...]: of `columns` [n, ...] with `values` [n]. Whatever is constant has 0."""
    columns, values = columns - columns.mean(axis=0), values - values.mean()
    return values @ columns / (np.linalg.norm(columns, axis=0) * np.linalg.norm(values) + 1e-12)


def closeness_of(columns: np.ndarray, values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """[...]: the mean of their correlations over all, and within the `classes` [n]."""
    within = correlations(centred(columns, classes), centred(values, classes))
    return (correlations(columns, values) + within) / 2


def _by_unit(values: np.ndarray, units: np.ndarray | None, *keys: np.ndarray) -> list[np.ndarray]:
    """One mean for a subject's images that have equal `keys`, since they are no separate trials."""
    if units is None or len(np.unique(units)) == len(units):
        return [values, *keys]
    _, first, cell = np.unique([units, *keys], axis=1, return_index=True, return_inverse=True)
    return [np.bincount(cell, values) / np.bincount(cell), *(key[first] for key in keys)]


def _within_classes(scores: np.ndarray, cued: np.ndarray, classes: np.ndarray) -> Estimate | None:
    freedom = len(scores) - len(np.unique(classes)) - 1
    if freedom < 2 or np.allclose(x := centred(cued, classes), 0):
        return None
    y, squares = centred(scores, classes), x @ x
    residuals = y - (value := x @ y / squares) * x
    # The few images against the label may vary more than the rest, or by chance not at all.
    pooled, robust = residuals @ residuals / freedom, np.square(x * residuals).sum() / squares
    third = np.mean(residuals**3) * np.sum(x**3) / squares**3
    return Estimate(value, max(pooled, robust) / squares, freedom, third)


def _mean(parts: list[Estimate]) -> Estimate | None:
    """With Welch and Satterthwaite's degrees of freedom."""
    if not parts:
        return None
    values, variances, freedoms, thirds = np.array(parts).T
    variances = variances + 1e-18
    freedom = variances.sum() ** 2 / np.sum(variances**2 / freedoms)
    moments = (
        values.mean(),
        variances.sum() / len(parts) ** 2,
        freedom,
        thirds.sum() / len(parts) ** 3,
    )
    return Estimate(*map(float, moments))
