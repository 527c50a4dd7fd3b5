"""Trains or fine-tunes a classifier in a work directory, resuming by epoch."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.checkpoints.classifiers import Classifier
from detect_jax.core.batches import pad_rows
from detect_jax.core.errors import InputError, require_positives
from detect_jax.core.store import RunStore
from detect_jax.core.tasks import Task
from detect_jax.data.batching import Shape, intact_batches, read_batches, shuffled
from detect_jax.data.dataset import Dataset
from detect_jax.data.task_labels import labels_for_model
from detect_jax.systems.loader import Fit
from detect_jax.systems.preprocess import Preprocess
from detect_jax.training.arrays import losses
from detect_jax.training.loop import Hyperparameters, train
from detect_jax.training.state import DataParallel, History


@dataclasses.dataclass(frozen=True)
class ClassifierTraining:
    """The `training` section."""

    epochs: int = 10
    batch_size: int = 64
    learning_rate: float = 0.001
    weight_decay: float = 0.0001
    head_only: bool = False
    patience: int = 0  # stop after this many epochs without a better validation loss; 0 never
    mirror: bool = False
    colour_jitter: float = 0.0  # how far each colour's gain and offset vary

    def __post_init__(self) -> None:
        require_positives("training", self, "epochs", "batch_size", "learning_rate")
        require_positives(
            "training", self, "weight_decay", "patience", "colour_jitter", or_zero=True
        )


def train_classifier(
    store: RunStore,
    model: Classifier,
    preprocess: Preprocess,
    training: Dataset,
    validation: Dataset,
    settings: ClassifierTraining,
    seed: int,
    output: int | None = None,
    save: Callable[[Classifier], None] = lambda model: None,
) -> tuple[Classifier, History]:
    """Returns the model of the best epoch, and a row for each epoch.

    Args:
        output: The one logit that the labels are about, if not all.
        save: Called with the best model so far.
    """
    size, shape, key = settings.batch_size, reading_shape(preprocess), jax.random.key(seed)
    devices, training = DataParallel(size), Fit(preprocess).loaded(training, shape)

    def batches(steps: range) -> Iterator[tuple[Any, ...]]:
        read = read_batches(training, shuffled(len(training), size, seed, steps), shape)
        return ((*devices.shard(batch), key, step) for step, batch in enumerate(read, steps.start))

    shared = ("epochs", "batch_size", "learning_rate", "weight_decay", "patience")
    return train(
        model,
        _AugmentedLoss(preprocess, settings.mirror, settings.colour_jitter, output),
        batches,
        len(training),
        Hyperparameters(**{name: getattr(settings, name) for name in shared}),
        if_diverged="Training diverged. Lower training.learning_rate, in a new --workdir.",
        title="Training steps",
        trained=nnx.All(nnx.Param, nnx.PathContains("head")) if settings.head_only else nnx.Param,
        state_path=store.path / "state",
        validate=lambda latest: evaluate(latest, preprocess, validation, size, output),
        on_best=save,
        replicate=devices.replicate,
    )


def evaluate(
    model: Classifier,
    preprocess: Preprocess,
    dataset: Dataset,
    batch_size: int,
    output: int | None = None,
) -> dict[str, float]:
    totals, count, rows = np.zeros(2), 0, np.arange(len(dataset))
    photos = Fit(preprocess).loaded(dataset, shape := reading_shape(preprocess))
    for _, (images, labels) in intact_batches(photos, rows, batch_size, shape):
        assert labels is not None
        padded = (pad_rows(images, batch_size), pad_rows(labels, batch_size))
        scores = np.asarray(_scores(_logits(model, padded[0], preprocess), padded[1], output))
        totals += scores[:, : len(images)].sum(axis=1)
        count += len(images)
    if not count:
        raise InputError(f"Every held-out image is damaged, as {dataset.name(0)} is. Give more.")
    return dict(zip(("loss", "accuracy"), (totals / count).tolist(), strict=True))


def checked_labels(
    model: Classifier, preprocess: Preprocess, dataset: Dataset, task: Task, batch_size: int
) -> np.ndarray:
    """The data's labels [n], numbered as the model predicts. See `matched_labels`."""

    def values(images: np.ndarray) -> np.ndarray:
        logits = _logits(model, pad_rows(images, batch_size), preprocess)
        return task.read(np.asarray(logits)[: len(images)])

    photos = Fit(preprocess).loaded(dataset, shape := reading_shape(preprocess))
    return labels_for_model(photos, task, values, batch_size, shape)


def _logits(model: Classifier, images: np.ndarray, preprocess: Preprocess) -> jax.Array:
    if getattr(model, "on_host", False):
        return model(preprocess(jnp.asarray(images) / 255))
    return _compiled_logits(model, images, preprocess)


@functools.partial(jax.jit, static_argnames="preprocess")
def _compiled_logits(model: Classifier, images: jax.Array, preprocess: Preprocess) -> jax.Array:
    return model(preprocess(images / 255))


def reading_shape(preprocess: Preprocess) -> Shape:
    """What the model's loader resizes to, before it crops."""
    assert preprocess.size is not None and preprocess.channels is not None
    return *Fit(preprocess).scaled(preprocess.size), preprocess.channels


def _chosen(logits: jax.Array, output: int | None) -> jax.Array:
    return logits if output is None else logits[:, output : output + 1]


@functools.partial(jax.jit, static_argnames="output")
def _scores(logits: jax.Array, labels: jax.Array, output: int | None) -> jax.Array:
    """[2, n]: losses and hits. Attributes, and two classes with one logit, are a yes or a no."""
    logits = _chosen(logits, output)
    if logits.size == labels.size:
        hits = ((logits > 0) == labels.reshape(logits.shape)).mean(axis=1)
    else:
        hits = logits.argmax(axis=1) == labels
    return jnp.stack([losses(logits, labels), hits])


@dataclasses.dataclass(frozen=True)
class _AugmentedLoss:
    preprocess: Preprocess
    mirror: bool
    jitter: float
    output: int | None

    def __call__(self, model: Classifier, batch: tuple[jax.Array, ...]) -> jax.Array:
        images, labels, key, step = batch
        key, shape = jax.random.fold_in(key, step), (3, len(images), 1, 1, images.shape[3])
        flip, gain, offset = jax.random.uniform(key, shape, minval=-1)
        images = images / 255
        if self.mirror:
            images = jnp.where(flip[..., :1] > 0, images[:, :, ::-1], images)
        images = jnp.clip(images * (1 + self.jitter * gain) + self.jitter / 2 * offset, 0, 1)
        return losses(_chosen(model(self.preprocess(images)), self.output), labels).mean()
