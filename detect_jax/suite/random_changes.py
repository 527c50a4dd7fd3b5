"""The control for a guided search: random changes of the same kind and size, on the same seeds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from detect_jax.data import png
from detect_jax.metrics.image import image_distance
from detect_jax.suite.harness import Harness
from detect_jax.suite.seeds import Seeds
from detect_jax.systems.system import values_of

# A seed's row and a source of chance, to one randomly changed image.
Change = Callable[[int, np.random.Generator], np.ndarray]

_BISECTIONS = 16


def control_columns(
    harness: Harness, seeds: Seeds, ends: np.ndarray, queries: np.ndarray, change: Change
) -> dict[str, np.ndarray]:
    """Tries as many random changes on each seed as its search made queries.

    Args:
        ends: Where each seed's search ended, with a fault or without.
    """
    generators, first_fault = seeds.generators(stream=1), np.full(len(ends), np.nan)
    distance = np.zeros(len(ends))
    for attempt in range(1, queries.max() + 1):
        rows = np.flatnonzero(np.isnan(first_fault) & (queries >= attempt))
        if not len(rows):
            break
        images = png.to_bytes(np.stack([change(row, generators[row]) for row in rows.tolist()]))
        images = images / np.float32(255)
        faults = harness.alone_flipped(
            images, values_of(harness.system, images), seeds.before.rows(rows)
        )
        faults[faults] = _stand(harness, images[faults])
        first_fault[rows[faults]] = attempt
        if attempt == 1:
            distance[rows] = image_distance(seeds.images[rows], images)
    return {
        "distance": image_distance(seeds.images, ends),
        "random_distance": distance,
        "random_fault_at": first_fault,
    }


def _stand(harness: Harness, images: np.ndarray) -> np.ndarray:
    """A random flip must pass the validator and the judge, as the search's cases must."""
    if not len(images):
        return np.zeros(0, bool)
    label = harness.judge.label(images) if harness.judge else np.full(len(images), np.nan)
    prediction = harness.task.predict(values_of(harness.system, images))
    return harness.valid(images) & ~harness.task.agrees(prediction, label)


def control_summary(seeds: pa.Table) -> dict[str, Any] | None:
    rows = [row for row in seeds.to_pylist() if row["status"] == "tested"]
    if not rows:
        return None
    return {
        "faulty_seeds_one_try": sum(row["random_fault_at"] == 1 for row in rows),
        "faulty_seeds_same_queries": sum(row["random_fault_at"] is not None for row in rows),
        "search_distance": float(np.mean([row["distance"] for row in rows])),
        "random_distance": float(np.mean([row["random_distance"] for row in rows])),
    }


def noise_like(
    start: np.ndarray, end: np.ndarray, random: np.random.Generator, where: Any = 1.0
) -> np.ndarray:
    """`start` plus Gaussian noise inside `where`, as far from it as `end` is."""
    return as_far_as(start, end, random.standard_normal(start.shape, np.float32) * where)


def as_far_as(start: np.ndarray, end: np.ndarray, noise: Any) -> np.ndarray:
    """`start` plus the multiple of `noise` that, after clipping, has the L2 distance of `end`."""
    wanted, (low, high) = np.square(end - start).sum(), (-10.0, 6.0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        reached = np.square(np.clip(start + np.exp(middle) * noise, 0, 1) - start).sum()
        low, high = (middle, high) if reached < wanted else (low, middle)
    return np.clip(start + np.exp(high) * noise, 0, 1)
