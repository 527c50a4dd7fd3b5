"""FGSM, BIM and PGD: within a distance for images, and by adding flags for 0/1 features."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from detect_jax.core.batches import map_in_batches
from detect_jax.core.jit import tuned_jit
from detect_jax.selection.retraining import Examples
from detect_jax.systems.system import DevicePart, System, device_part
from detect_jax.training.arrays import losses

ATTACKS = ("fgsm", "bim", "pgd")
STEPS = 10

Attack = Callable[[System, Examples, str, Any, np.random.Generator], np.ndarray]


def attacked_in_thirds(
    attack: Attack, system: System, examples: Examples, size: float, random: np.random.Generator
) -> Examples:
    inputs = examples.inputs.copy()
    for index, kind in enumerate(ATTACKS):
        third = slice(index, None, len(ATTACKS))
        inputs[third] = attack(system, examples.rows(third), kind, size, random)
    return Examples(inputs, examples.labels)


def perturbed(
    system: System, examples: Examples, kind: str, epsilon: float, random: np.random.Generator
) -> np.ndarray:
    """Images that differ by at most `epsilon` in any pixel. PGD is BIM from a random start."""
    x = examples.inputs
    low, high = np.maximum(x - epsilon, 0), np.minimum(x + epsilon, 1)
    if kind == "pgd":
        x = np.clip(x + random.uniform(-epsilon, epsilon, x.shape).astype(x.dtype), low, high)
    for step in [epsilon] if kind == "fgsm" else [epsilon / 4] * STEPS:
        x = np.clip(x + step * np.sign(_gradients(system, x, examples.labels)), low, high)
    return x


def with_added_flags(
    system: System, examples: Examples, kind: str, count: int, random: np.random.Generator
) -> np.ndarray:
    """Rows [n, flags] with at most `count` more flags. None is removed, so an app still works.

    FGSM adds all from one gradient, BIM one for each gradient, and PGD starts with a random one.
    """
    x, rows = examples.inputs.copy(), np.arange(len(examples.inputs))[:, None]
    if kind == "pgd":
        x[rows, random.integers(x.shape[1], size=rows.shape)] = 1
    for added in [count] if kind == "fgsm" else [1] * (count - (kind == "pgd")):
        harm = _gradients(system, x, examples.labels) * (x == 0)
        worst = np.argpartition(-harm, added - 1, axis=1)[:, :added]
        x[rows, worst] += harm[rows, worst] > 0
    return x


def _gradients(system: System, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    run, part = tuned_jit(_loss_gradients, jax.default_backend()), device_part(system)
    return map_in_batches(lambda *batch: run(part, *batch), 128, inputs, labels)


def _loss_gradients(part: DevicePart, inputs: jax.Array, labels: jax.Array) -> jax.Array:
    return jax.grad(lambda x: losses(part(x), labels).sum())(inputs)
