"""Trains a network on arrays that are held in memory, with labels or without."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from detect_jax.core.batches import pad_rows, slices
from detect_jax.core.errors import InputError
from detect_jax.data.batching import shuffled
from detect_jax.models.weights import Module
from detect_jax.training.loop import Hyperparameters, train

Transform = Callable[[jax.Array], jax.Array]  # hashable, such as a Preprocess
# A network, images [n, h, w, c] in [0, 1] and a random key, to each image's loss [n].
ImageLoss = Callable[[Any, jax.Array, jax.Array], jax.Array]


def fit(
    model: Module,
    inputs: np.ndarray,
    targets: np.ndarray,
    settings: Hyperparameters,
    seed: int = 0,
    prepare: Transform | None = None,
    read: Transform | None = None,
) -> Module:
    """Returns a trained copy of `model`, which is left as it is.

    Args:
        model: Gets a key if it has an argument `dropout_key`.
        inputs: [n, ...]. uint8 is taken for pixels, and divided by 255.
        targets: As `losses` takes them.
        prepare: Is applied to each batch before the model.
        read: Turns the model's outputs into those that the targets are about.
    """
    if len(inputs) != len(targets) or not len(inputs):
        raise InputError(f"There are {len(inputs)} inputs and {len(targets)} labels to train on.")
    random, size = np.random.default_rng(seed), settings.batch_size

    def batches(steps: range) -> Iterator[tuple[np.ndarray, ...]]:
        order = random.permutation(len(inputs))
        for part in slices(len(order), size):
            rows, real = pad_rows(order[part], size), np.arange(size) < part.stop - part.start
            yield inputs[rows], targets[rows], real, random.integers(2**32, size=2, dtype=np.uint32)

    message = "Training diverged. Lower the learning rate, and check for NaN."
    loss = _Labelled(prepare, read)
    return train(model, loss, batches, len(inputs), settings, if_diverged=message, tuned=True)[0]


def minimise(
    network: Module,
    loss: ImageLoss,
    images: np.ndarray,
    name: str,
    state_path: Path | None,
    epochs: int,
    batch_size: int = 128,
    **options: Any,
) -> Module:
    """Trains on uint8 `images` without labels. `options` are further `Hyperparameters`."""

    def batches(steps: range) -> Iterator[tuple[np.ndarray, int]]:
        order = shuffled(len(images), batch_size, 0, steps)
        return ((images[rows], step) for step, rows in enumerate(order, steps.start))

    return train(
        network,
        _Unlabelled(loss),
        batches,
        len(images),
        Hyperparameters(epochs, batch_size, schedule=_cooldown, max_norm=1.0, **options),
        if_diverged=f"Training {name} diverged. Try a smaller network, or more images.",
        title=f"Training {name}",
        state_path=state_path,
    )[0]


def losses(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Each row's loss [n], of the kind that the targets call for.

    Floats [n] or [n, outputs] are a regression by squared error. Integers [n] are classes, where
    one logit is two classes, and integers [n, outputs] are attributes.
    """
    outputs = outputs.reshape(len(outputs), -1)
    if jnp.issubdtype(targets.dtype, jnp.floating):
        return jnp.square(outputs - targets.reshape(outputs.shape)).mean(axis=1)
    if outputs.size == targets.size:
        by_output = optax.sigmoid_binary_cross_entropy(outputs, targets.reshape(outputs.shape))
        return by_output.mean(axis=1)
    return optax.softmax_cross_entropy_with_integer_labels(outputs, targets)


def _cooldown(done: float) -> float:
    """Constant, then down to zero over the last quarter."""
    return min(4 * (1 - done), 1.0)


@dataclasses.dataclass(frozen=True)
class _Labelled:
    prepare: Transform | None
    read: Transform | None

    def __call__(self, model: Any, batch: tuple[jax.Array, ...]) -> jax.Array:
        inputs, targets, real, key = batch
        inputs = inputs / 255 if inputs.dtype == jnp.uint8 else inputs
        drops = "dropout_key" in inspect.signature(model.__call__).parameters
        options = {"dropout_key": jax.random.wrap_key_data(key)} if drops else {}
        outputs = model(self.prepare(inputs) if self.prepare else inputs, **options)
        return jnp.mean(losses(self.read(outputs) if self.read else outputs, targets), where=real)


@dataclasses.dataclass(frozen=True)
class _Unlabelled:
    loss: ImageLoss

    def __call__(self, network: Any, batch: tuple[jax.Array, int]) -> jax.Array:
        images, step = batch
        return self.loss(network, images / 255, jax.random.key(step)).mean()
