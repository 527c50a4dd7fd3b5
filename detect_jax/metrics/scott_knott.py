"""The non-parametric Scott-Knott effect size difference test (Tantithamthavorn et al.)."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

NEGLIGIBLE = 0.147  # Romano et al.'s limit for Cliff's delta


def scott_knott_ranks(samples: Mapping[str, np.ndarray]) -> dict[str, int]:
    """Ranks from 1, for the highest values, in that order. A rank's members differ negligibly.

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


def cliffs_delta(a: np.ndarray, b: np.ndarray) -> float:
    """The chance that a value of `a` is above one of `b`, less the chance that it is below."""
    b = np.sort(b)
    below, not_above = np.searchsorted(b, a, "left"), np.searchsorted(b, a, "right")
    return float(np.mean(below + not_above - len(b)) / len(b))
