"""Trains or fine-tunes a classifier in a work directory, resuming by epoch."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from detect_jax.checkpoints.classifiers import Classifier
from detect_jax.core.batches import pad_rows, slices
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.progress import progress_bar
from detect_jax.core.store import RunStore
from detect_jax.data.batching import Shape, read_batches, shuffled
from detect_jax.data.dataset import Dataset
from detect_jax.systems.preprocess import Preprocess
from detect_jax.training.state import (
    DataParallel,
    Frame,
    Parameters,
    restore_state,
    save_state,
    split,
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A config section."""

    epochs: int = 10
    batch_size: int = 64
    learning_rate: float = 0.001
    weight_decay: float = 0.0001
    head_only: bool = False
    patience: int = 0  # stop after this many epochs without a better validation loss; 0 never
    mirror: bool = False
    colour_jitter: float = 0.0  # how far each colour's gain and offset vary

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate"):
            require_positive(f"training.{name}", getattr(self, name))
        for name in ("weight_decay", "patience", "colour_jitter"):
            require_positive(f"training.{name}", getattr(self, name), or_zero=True)


class ClassifierState(NamedTuple):
    """The field names are stored in checkpoints."""

    parameters: Parameters
    best: Parameters
    adam: optax.OptState


def train_classifier(
    store: RunStore,
    model: Classifier,
    preprocess: Preprocess,
    training: Dataset,
    validation: Dataset,
    recipe: Recipe,
    seed: int,
    output: int | None = None,
    save: Callable[[Classifier], None] = lambda model: None,
) -> tuple[Classifier, list[dict[str, Any]]]:
    """Returns the model of the best epoch, and a row for each epoch.

    Args:
        output: The one logit that the labels are about, if not all.
        save: Called with the best model so far.
    """
    devices, shape = DataParallel(recipe.batch_size), _shape(preprocess)
    trained = nnx.All(nnx.Param, nnx.PathContains("head")) if recipe.head_only else nnx.Param
    frame, start = split(model, trained)
    fresh = ClassifierState(start, start, optax.scale_by_adam().init(start))
    state, history = restore_state(store.path / "state", fresh)
    frame, state, key = devices.replicate((frame, state, jax.random.key(seed)))
    # The length of training must not be part of the program, or extending it would recompile.
    fixed = dataclasses.replace(recipe, epochs=1, patience=0)

    steps = math.ceil(len(training) / recipe.batch_size)
    with progress_bar("Training steps", recipe.epochs * steps, len(history) * steps) as advance:
        while len(history) < recipe.epochs and not _is_stale(history, recipe.patience):
            span = range(len(history) * steps, (len(history) + 1) * steps)
            losses = []
            for batch in read_batches(
                training, shuffled(len(training), recipe.batch_size, seed, span), shape
            ):
                state, loss = _step(
                    state, key, frame, *devices.shard(batch), preprocess, fixed, output
                )
                losses.append(float(loss))
                advance(1)
            if not np.isfinite(losses).all():
                raise InputError(
                    "Training diverged. Lower training.learning_rate, in a new --workdir."
                )
            scores = evaluate(
                frame(state.parameters), preprocess, validation, recipe.batch_size, output
            )
            history.append(
                {"epoch": len(history) + 1, "training_loss": float(np.mean(losses)), **scores}
            )
            if best_epoch(history) is history[-1]:
                state = state._replace(best=state.parameters)
                save(frame(state.best))
            save_state(store.path / "state", state, history)
    return frame(state.best), history


def best_epoch(history: list[dict[str, Any]]) -> dict[str, Any]:
    return min(history, key=lambda row: row["loss"])


def evaluate(
    model: Classifier,
    preprocess: Preprocess,
    dataset: Dataset,
    batch_size: int,
    output: int | None = None,
) -> dict[str, float]:
    order = (np.arange(part.start, part.stop) for part in slices(len(dataset), batch_size))
    totals = np.zeros(2)
    for images, labels in read_batches(dataset, order, _shape(preprocess)):
        assert labels is not None
        padded = (pad_rows(images, batch_size), pad_rows(labels, batch_size))
        totals += np.asarray(_scores(model, *padded, preprocess, output))[:, : len(images)].sum(
            axis=1
        )
    return dict(zip(("loss", "accuracy"), (totals / len(dataset)).tolist(), strict=True))


def _shape(preprocess: Preprocess) -> Shape:
    """What to read images at: large enough that a crop needs no enlarging."""
    assert preprocess.size is not None and preprocess.channels is not None
    height, width = (int(side / preprocess.crop) for side in preprocess.size)
    return height, width, preprocess.channels


def _is_stale(history: list[dict[str, Any]], patience: int) -> bool:
    return bool(history and patience) and len(history) - best_epoch(history)["epoch"] >= patience


def _loss_and_hits(
    logits: jax.Array, labels: jax.Array, output: int | None
) -> tuple[jax.Array, jax.Array]:
    """Both [n]. Attributes, and two classes with one logit, are each a yes or a no."""
    logits = logits if output is None else logits[:, output : output + 1]
    if labels.ndim == 1 and logits.shape[1] > 1:
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return loss, logits.argmax(axis=1) == labels
    truth = labels.reshape(logits.shape)
    loss = optax.sigmoid_binary_cross_entropy(logits, truth)
    return loss.mean(axis=1), ((logits > 0) == truth).mean(axis=1)


@functools.partial(jax.jit, static_argnames=("preprocess", "output"))
def _scores(
    model: Classifier,
    images: jax.Array,
    labels: jax.Array,
    preprocess: Preprocess,
    output: int | None,
) -> jax.Array:
    return jnp.stack(_loss_and_hits(model(preprocess(images / 255)), labels, output))


def _jittered(key: jax.Array, images: jax.Array, recipe: Recipe) -> jax.Array:
    flip, gain, offset = jax.random.uniform(key, (3, len(images), 1, 1, images.shape[3]), minval=-1)
    if recipe.mirror:
        images = jnp.where(flip[..., :1] > 0, images[:, :, ::-1], images)
    amount = recipe.colour_jitter
    return jnp.clip(images * (1 + amount * gain) + amount / 2 * offset, 0, 1)


@functools.partial(jax.jit, static_argnames=("preprocess", "recipe", "output"))
def _step(
    state: ClassifierState,
    key: jax.Array,
    frame: Frame[Classifier],
    images: jax.Array,
    labels: jax.Array,
    preprocess: Preprocess,
    recipe: Recipe,
    output: int | None,
) -> tuple[ClassifierState, jax.Array]:
    key = jax.random.fold_in(key, optax.tree.get(state.adam, "count"))
    inputs = preprocess(_jittered(key, images / 255, recipe))
    loss, gradients = jax.value_and_grad(
        lambda parameters: _loss_and_hits(frame(parameters)(inputs), labels, output)[0].mean()
    )(state.parameters)
    updates, adam = optax.scale_by_adam().update(gradients, state.adam)
    parameters = jax.tree.map(
        lambda x, u: x - recipe.learning_rate * (u + recipe.weight_decay * x),
        state.parameters,
        updates,
    )
    return state._replace(parameters=parameters, adam=adam), loss
