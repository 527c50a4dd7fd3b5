"""Whether two samples differ, and by how much."""

import numpy as np
from scipy import stats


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
