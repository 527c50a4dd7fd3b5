"""A pool's accuracy, with a 95% interval, from the labels of a sample."""

import bisect
from typing import NamedTuple

import numpy as np
from scipy import stats

_TAIL = 0.025


class Estimate(NamedTuple):
    accuracy: float
    low: float
    high: float


def from_even_sample(wrong: np.ndarray, population: int) -> Estimate:
    """For faults [n] of a simple random sample. The interval is exact, and hypergeometric."""
    count, seen = len(wrong), int(wrong.sum())
    totals = range(seen, population - (count - seen) + 1)

    def not_too_few(total: int) -> bool:
        return stats.hypergeom.sf(seen - 1, population, total, count) > _TAIL

    def too_many(total: int) -> bool:
        return stats.hypergeom.cdf(seen, population, total, count) <= _TAIL

    fewest = seen + bisect.bisect_left(totals, True, key=not_too_few)
    most = seen + bisect.bisect_left(totals, True, key=too_many) - 1
    return Estimate(1 - seen / count, 1 - most / population, 1 - fewest / population)


def from_uneven_sample(wrong: np.ndarray, chances: np.ndarray, population: int) -> Estimate:
    """For faults [n] in the order drawn, with each one's chance then: Des Raj's estimator.

    A few rarely drawn faults carry most of the weight, so a normal interval would be too short.
    This is Fay and Feuer's gamma interval, which allows for one more fault of the largest weight.
    """
    weights = fault_weights(chances, population)
    rate, variance, largest = weights @ wrong, np.square(weights) @ wrong, weights.max()

    def quantile(share: float, mean: float, variance: float) -> float:
        return stats.gamma.ppf(share, mean**2 / variance, scale=variance / mean) if mean else 0.0

    most = quantile(1 - _TAIL, rate + largest, variance + largest**2)
    rates = np.clip([rate, most, quantile(_TAIL, rate, variance)], 0, 1)
    return Estimate(*(1 - rates).tolist())


def fault_weights(chances: np.ndarray, population: int) -> np.ndarray:
    """What a fault adds to the rate: scaled up at its own draw, and known at each later one."""
    return (1 / chances + np.arange(len(chances))[::-1]) / (len(chances) * population)


def with_known_part(
    rest: Estimate, known: int, faults: tuple[float, float, float], population: int
) -> Estimate:
    """For the whole pool, when `rest` is about all but `known` inputs.

    Args:
        faults: Among the known ones: the likely number, the most and the fewest.
    """
    right = known - np.array(faults) + np.array(rest) * (population - known)
    return Estimate(*(right / population).tolist())
