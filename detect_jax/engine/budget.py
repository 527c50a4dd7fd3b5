"""Turns a memory budget into batch sizes."""

import dataclasses
import math

import jax
import numpy as np
import psutil

from detect_jax.spaces.base import Footprint
from detect_jax.systems.system import DevicePart

GIGABYTE = 10**9
_CPU_BUDGET = 4 * GIGABYTE
# A larger batch is no faster: a CPU's features leave its cache, and a GPU is already full.
_USEFUL_FEATURE_BYTES = {"cpu": 2**22}
_USEFUL_FEATURE_BYTES_ELSEWHERE = 2**32
# Seeds are held together so that their edits can share a batch, which large ones never do on a CPU.
_USEFUL_SEED_BYTES = {"cpu": 2**28}
_MOST_EDITS, _MOST_SEEDS = 512, 32
_TELLTALE_BATCH = 11


@dataclasses.dataclass(frozen=True)
class Sizes:
    """Per device."""

    batch: int  # edits rendered at once
    gradient_batch: int
    seeds: int  # seeds whose features are remembered at once


def default_budget(device: jax.Device) -> int:
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return int(0.7 * limit)
    return min(_CPU_BUDGET, psutil.virtual_memory().total // 3)


def is_out_of_memory(error: Exception) -> bool:
    words = ("resource_exhausted", "out of memory")
    return isinstance(error, MemoryError) or any(word in str(error).lower() for word in words)


def choose_sizes(footprint: Footprint, model: list[int], budget: int, platform: str) -> Sizes:
    """Up to a third of the budget remembers seeds, and two thirds hold one batch.

    Args:
        model: From `activation_bytes`.
    """
    per_seed, largest = footprint.seed, max([footprint.largest, *model])
    per_edit = 4 * largest
    per_gradient = 3 * per_seed + 4 * largest + sum(model) // 2
    useful = _USEFUL_FEATURE_BYTES.get(platform, _USEFUL_FEATURE_BYTES_ELSEWHERE) / largest
    remembered = min(budget / 3, _USEFUL_SEED_BYTES.get(platform, budget))
    working = budget * 2 / 3
    return Sizes(
        batch=_power_of_two(min(working / per_edit, useful, _MOST_EDITS)),
        gradient_batch=_power_of_two(min(working / per_gradient, useful / 2, _MOST_EDITS / 2)),
        seeds=_power_of_two(min(remembered / per_seed, _MOST_SEEDS)),
    )


def _power_of_two(limit: float) -> int:
    return 1 << max(int(limit).bit_length() - 1, 0)


def activation_bytes(system: DevicePart | None, image_shape: tuple[int, ...]) -> list[int]:
    """The sizes of the arrays that a model makes for each image."""
    if system is None:
        return []
    # An odd batch size tells the arrays that grow with the batch from those that do not.
    images = jax.ShapeDtypeStruct((_TELLTALE_BATCH, *image_shape), np.float32)
    traced = jax.make_jaxpr(DevicePart.__call__)(system, images)
    shapes = (getattr(var.aval, "shape", ()) for eqn in traced.eqns for var in eqn.outvars)
    sizes = [math.prod(shape) for shape in shapes]
    return [4 * size // _TELLTALE_BATCH for size in sizes if size % _TELLTALE_BATCH == 0]
