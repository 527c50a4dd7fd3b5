"""Finds where many functions turn negative, with one batch of queries per round."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# The values [m] of functions `rows` [m] at the points `x` [m].
Functions = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Point(NamedTuple):
    x: np.ndarray
    value: np.ndarray


class Found(NamedTuple):
    """Per function: the negative point nearest to zero, and the queries spent on it."""

    x: np.ndarray
    value: np.ndarray
    queries: np.ndarray


def false_position(
    functions: Functions, inside: Point, outside: Point, tolerance: float, max_queries: int
) -> Found:
    """Anderson and Bjorck's (1973) false position, on brackets from positive to negative.

    It aims at the middle of [-tolerance, 0] and stops anywhere in it, except for a sliver next
    to zero where rounding could undo the sign.
    """
    aim, sliver = -tolerance / 2, tolerance / 20
    found = Found(
        outside.x.astype(float), outside.value.astype(float), np.zeros(len(inside.x), int)
    )
    old_x, old = inside.x.astype(float), inside.value - aim
    new_x, new = outside.x.astype(float), outside.value - aim
    active = outside.value < -tolerance
    for _ in range(max_queries):
        rows = np.flatnonzero(active)
        if not len(rows):
            break
        x = new_x[rows] - new[rows] * (new_x[rows] - old_x[rows]) / (new[rows] - old[rows])
        value = functions(rows, x)
        found.queries[rows] += 1
        better = (value < -sliver) & (value > found.value[rows])
        found.x[rows[better]], found.value[rows[better]] = x[better], value[better]

        # When one end stays put, its weight shrinks so that the next point crosses over.
        residual = value - aim
        crossed = residual * new[rows] < 0
        shrink = 1 - residual / new[rows]
        old[rows] = np.where(crossed, new[rows], old[rows] * np.where(shrink > 0.1, shrink, 0.5))
        old_x[rows] = np.where(crossed, new_x[rows], old_x[rows])
        new_x[rows], new[rows] = x, residual
        collapsed = np.abs(x - old_x[rows]) < 1e-6 * np.abs(x)
        active[rows] = (found.value[rows] < -tolerance) & np.isfinite(value) & ~collapsed
    return found


def hill_climb(
    functions: Functions, outside: Point, step: float, rounds: int = 20, patience: int = 3
) -> Found:
    """The paper's search: step down, else up, and halve the step after rounds without gain."""
    count = len(outside.x)
    found = Found(outside.x.astype(float), outside.value.astype(float), np.zeros(count, int))
    steps, stalled = np.full(count, float(step)), np.zeros(count, int)
    for _ in range(rounds):
        rows = np.arange(count)
        for direction in (-1, 1):
            if not len(rows):
                break
            x = np.maximum(found.x[rows] + direction * steps[rows], 0)
            value = functions(rows, x)
            found.queries[rows] += 1
            better = (value < 0) & (value > found.value[rows])
            found.x[rows[better]], found.value[rows[better]] = x[better], value[better]
            stalled[rows[better]] = 0
            rows = rows[~better]
        stalled[rows] += 1
        steps[stalled >= patience] /= 2
        stalled[stalled >= patience] = 0
    return found
