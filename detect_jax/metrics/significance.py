"""Whether samples differ, and by how much."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

NEGLIGIBLE = 0.147  # Romano et al.'s limit for Cliff's delta


def mann_whitney(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The two-sided p of the U test, and its z: positive where `first` tends to be larger."""
    if np.ptp(np.concatenate([first, second])) == 0:
        return 1.0, 0.0
    test = stats.mannwhitneyu(first, second, use_continuity=False, method="asymptotic")
    side = np.sign(test.statistic - len(first) * len(second) / 2)
    return float(test.pvalue), float(side * stats.norm.isf(max(test.pvalue, 1e-300) / 2))


def cohens_d(first: np.ndarray, second: np.ndarray) -> float | None:
    """The difference of the means in pooled standard deviations, or None if neither varies."""
    squares = sum(np.square(each - each.mean()).sum() for each in (first, second))
    if not squares > 0:
        return None
    return float((first.mean() - second.mean()) / np.sqrt(squares / (len(first) + len(second) - 2)))


def cliffs_delta(a: np.ndarray, b: np.ndarray) -> float:
    """The chance that a value of `a` is above one of `b`, less the chance that it is below."""
    b = np.sort(b)
    below, not_above = np.searchsorted(b, a, "left"), np.searchsorted(b, a, "right")
    return float(np.mean(below + not_above - len(b)) / len(b))


def scott_knott_ranks(samples: Mapping[str, np.ndarray]) -> dict[str, int]:
    """Ranks from 1, for the highest values, in that order. A rank's members differ negligibly.

    This is the non-parametric Scott-Knott effect size difference test (Tantithamthavorn et al.).
    The treatments are sorted by median. A group in which some pair differs is cut where the
    Kruskal-Wallis statistic of its two sides is largest, and so on within each side.
    """
    names = sorted(samples, key=lambda name: (-np.median(samples[name]), -np.mean(samples[name])))

    def groups(members: list[str]) -> list[list[str]]:
        values = [samples[name] for name in members]
        pairs = ((a, b) for index, a in enumerate(values) for b in values[:index])
        if all(abs(cliffs_delta(a, b)) < NEGLIGIBLE for a, b in pairs):
            return [members]
        cut = max(
            range(1, len(members)),
            key=lambda k: stats.kruskal(np.concatenate(values[:k]), np.concatenate(values[k:]))[0],
        )
        return groups(members[:cut]) + groups(members[cut:])

    return {name: rank for rank, group in enumerate(groups(names), 1) for name in group}
