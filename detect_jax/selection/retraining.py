"""Retrains a copy of a model on newly labelled inputs."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from detect_jax.core.errors import require_positive
from detect_jax.core.tasks import Multiclass, Task
from detect_jax.systems.system import System, device_part
from detect_jax.training.arrays import fit
from detect_jax.training.loop import Hyperparameters


class Examples(NamedTuple):
    inputs: np.ndarray  # [n, ...]
    labels: np.ndarray  # [n]: integer classes, or a regression's floats

    def rows(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(self.inputs[rows], self.labels[rows])

    def joined(self, other: "Examples") -> "Examples":
        return Examples(*map(np.concatenate, zip(self, other, strict=True)))


@dataclasses.dataclass(frozen=True)
class Retraining:
    """A config section. Type I uses the new examples alone, and type II adds training data."""

    epochs: int = 5  # 0 skips it
    learning_rate: float = 0.001
    replay: int = 1000  # how many training examples type II adds, at most

    def __post_init__(self) -> None:
        require_positive("retraining.epochs", self.epochs, or_zero=True)
        require_positive("retraining.learning_rate", self.learning_rate)
        require_positive("retraining.replay", self.replay, or_zero=True)


def retrained(
    system: System, task: Task, examples: Examples, settings: Retraining, seed: int
) -> Any:
    """A new NNX module. The system keeps its weights, so every call starts from the same ones."""
    part = device_part(system)
    adam = Hyperparameters(settings.epochs, learning_rate=settings.learning_rate)
    labels = examples.labels.astype(np.int32 if task.classifies else np.float32)
    read = _Trained(dataclasses.replace(task, class_names=()))
    return fit(part.module, examples.inputs, labels, adam, seed, part.preprocess, read=read)


@dataclasses.dataclass(frozen=True)
class _Trained:
    """The logits, or the number, that the task's labels are about."""

    task: Task

    def __call__(self, outputs: jax.Array) -> jax.Array:
        values = self.task.read(outputs)
        if not isinstance(self.task, Multiclass):
            return values[:, jnp.array(self.task.targets or (0,))]
        return values if self.task.returns == "logits" else jax.nn.log_sigmoid(values)
