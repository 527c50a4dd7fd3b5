"""The gradient step and the coverage record that DeepXplore and DLFuzz share."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.core.jit import tuned_jit
from detect_jax.core.tasks import Task
from detect_jax.metrics.coverage import active_neurons, scaled_by_layer
from detect_jax.models.rounding import eight_bit
from detect_jax.suite.harness import Harness
from detect_jax.suite.seeds import Seeds
from detect_jax.systems.system import DevicePart, System, device_part
from detect_jax.validators.base import Validator


class Objective(NamedTuple):
    """Each image's weights on every model's values and neurons, the model under test first."""

    values: np.ndarray  # [n, models, k]
    neurons: np.ndarray  # [n, all models' neurons]

    def rows(self, rows: np.ndarray) -> "Objective":
        return Objective(self.values[rows], self.neurons[rows])


class Reading(NamedTuple):
    gradient: Any  # [n, h, w, c], of root mean square 1
    values: np.ndarray  # [n, models, k]
    neurons: np.ndarray  # [n, all models' neurons], scaled to [0, 1] by layer
    settled: np.ndarray  # [n]: false while a guiding validator still rejects the image


def models_of(harness: Harness) -> tuple[System, ...]:
    return (harness.system, *harness.others)


def confidence_weights(task: Task, seeds: Seeds) -> np.ndarray:
    """[n, k]: the weights on a model's values that give its confidence in each seed's answer."""
    watched = np.arange(seeds.values.shape[1]) == seeds.before.output[:, None]
    return (watched * task.polarity(seeds.before)[:, None]).astype(np.float32)


def read(harness: Harness, images: np.ndarray, objective: Objective) -> Reading:
    """The models' answers on the images as their files would be, and the objective's gradient."""
    program = tuned_jit(_read, jax.default_backend())
    parts = tuple(map(device_part, models_of(harness)))
    size = images_per_batch(max(images.shape[1:3], parts[0].preprocess.size or (1, 1)))
    harness.queries += len(images)
    return map_in_batches(
        lambda *batch: program(parts, harness.guide, harness.validity_weight, *batch),
        size,
        images,
        *objective,
    )


def _read(
    parts: tuple[DevicePart, ...],
    guide: Validator | None,
    validity_weight: float,
    images: jax.Array,
    value_weights: jax.Array,
    neuron_weights: jax.Array,
) -> Reading:
    def objective(images: jax.Array) -> tuple[jax.Array, Any]:
        values = jnp.stack([part(images) for part in parts], axis=1)
        layers = [layer for part in parts for layer in part.activations(images).values()]
        total = jnp.nansum(value_weights * values)
        total += jnp.sum(neuron_weights * jnp.concatenate(layers, axis=1))
        excess = jnp.zeros(len(images)) if guide is None else guide.excess(guide(images))
        answers = (values, scaled_by_layer(layers), excess <= 0)
        return total - validity_weight * excess.sum(), answers

    with jax.default_matmul_precision("highest"):
        gradient, answers = jax.grad(objective, has_aux=True)(eight_bit(images))
    gradient = jnp.nan_to_num(gradient)
    size = jnp.sqrt(jnp.square(gradient).mean(axis=(1, 2, 3), keepdims=True))
    return Reading(gradient / (size + 1e-12), *answers)


class Coverage:
    """How many seeds and cases have covered each neuron. Shards store it, so a run resumes."""

    def __init__(
        self, harness: Harness, sample: np.ndarray, threshold: float, done: pa.Table
    ) -> None:
        self._models, self.threshold = models_of(harness), threshold
        self.layers = [
            {name: layer.shape[1] for name, layer in model.activations(sample).items()}
            for model in self._models
        ]
        self.sizes = [sum(layers.values()) for layers in self.layers]
        self.counts = self._counted(done, "seed_neurons") + self._counted(done, "case_neurons")

    def add(self, images: np.ndarray) -> np.ndarray:
        """Counts the images' neurons, and returns them as bool [n, neurons]."""
        layers = [x for model in self._models for x in model.activations(images).values()]
        active = active_neurons(layers, self.threshold)
        self.counts += active.sum(axis=0)
        return active

    def columns(self, of_seeds: np.ndarray, rows: np.ndarray, cases: np.ndarray) -> dict[str, Any]:
        """Counts the cases of these rows of the seeds, and gives what the shard is to store."""
        of_cases = self.add(cases)
        by_seed = [np.nonzero(of_cases[rows == row])[1] for row in range(len(of_seeds))]
        lists = {"seed_neurons": list(map(np.flatnonzero, of_seeds)), "case_neurons": by_seed}
        return {name: pa.array(each, pa.list_(pa.int64())) for name, each in lists.items()}

    def summary(self, seeds: pa.Table) -> dict[str, float]:
        """The neuron coverage of the model under test."""
        alone, cases = (
            self._counted(seeds, f"{n}_neurons")[: self.sizes[0]] for n in ("seed", "case")
        )
        return {"seeds": float(np.mean(alone > 0)), "with_cases": float(np.mean(alone + cases > 0))}

    def _counted(self, seeds: pa.Table, name: str) -> np.ndarray:
        lists = seeds[name].to_pylist() if name in seeds.column_names else []
        neurons = np.array([neuron for each in lists for neuron in each or ()], int)
        return np.bincount(neurons, minlength=sum(self.sizes))
