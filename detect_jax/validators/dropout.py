"""Monte Carlo dropout (Gal and Ghahramani, 2016): how much a model's answer varies by mask."""

import inspect

import jax
import numpy as np
from flax import nnx

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.core.tasks import Task
from detect_jax.metrics.uncertainty import class_probabilities
from detect_jax.systems.system import DevicePart, System, device_part

DRAWS = 100


def has_dropout(system: System) -> bool:
    module = device_part(system).module if system.traceable else None
    if module is None:
        return False
    if _takes_key(module):
        return any(step.kind == "dropout" for step in getattr(module, "steps", ()))
    return any(isinstance(node, nnx.Dropout) for _, node in nnx.iter_graph(module))


def dropout_variation(
    system: System, task: Task, images: np.ndarray, draws: int = DRAWS
) -> np.ndarray:
    """[n]: the sample standard deviation over masks of each class's probability, summed over the
    classes, as SINVAD measures it. For a regression, that of the output."""
    part, size = device_part(system), images_per_batch(images.shape[1:])

    def draw_all(batch: np.ndarray) -> np.ndarray:
        return np.stack([_dropped(part, batch, draw) for draw in range(draws)], axis=1)

    outputs = map_in_batches(draw_all, size, images.astype(np.float32))
    values = task.read(outputs.reshape(-1, *outputs.shape[2:]))
    answers = class_probabilities(task, values) if task.classifies else task.predict(values)
    return answers.reshape(len(images), draws, -1).std(axis=1, ddof=1).sum(axis=1)


def _takes_key(module: nnx.Module) -> bool:
    return "dropout_key" in inspect.signature(module.__call__).parameters


@jax.jit
def _dropped(part: DevicePart, images: jax.Array, draw: int) -> jax.Array:
    module, key = part.module, jax.random.key(draw)
    if _takes_key(module):
        return module(part.preprocess(images), dropout_key=key)
    for index, (_, node) in enumerate(nnx.iter_graph(module)):
        if isinstance(node, nnx.Dropout):
            node.deterministic = False
            node.rngs = nnx.data(nnx.Rngs(dropout=jax.random.fold_in(key, index)))
    return module(part.preprocess(images))
