"""Fits a network to arrays that are held in memory."""

import dataclasses
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from detect_jax.core.batches import pad_rows, slices
from detect_jax.core.errors import InputError, require_positive
from detect_jax.core.jit import tuned_jit
from detect_jax.core.progress import Advance, ignore_progress
from detect_jax.training.state import Frame, Module, Parameters, split

Transform = Callable[[jax.Array], jax.Array]  # hashable, such as a Preprocess


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Adam. With `anneal` the rate falls to zero along a cosine."""

    epochs: int = 5
    batch_size: int = 64
    learning_rate: float = 0.001
    anneal: bool = False

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "learning_rate"):
            require_positive(name, getattr(self, name))

    def steps(self, count: int) -> int:
        return self.epochs * math.ceil(count / self.batch_size)


def fit(
    model: Module,
    inputs: np.ndarray,
    targets: np.ndarray,
    schedule: Schedule,
    seed: int = 0,
    prepare: Transform | None = None,
    advance: Advance = ignore_progress,
    read: Transform | None = None,
) -> Module:
    """Returns a trained copy of `model`, which is left as it is.

    Args:
        model: Gets a key if it has an argument `dropout_key`.
        inputs: [n, ...]. uint8 is taken for pixels, and divided by 255.
        targets: Integer classes [n] for logits (one logit is two classes), or floats [n] or
            [n, outputs] for a regression by squared error.
        prepare: Is applied to each batch before the model.
        advance: Is told of each of `schedule.steps(n)` steps.
        read: Turns the model's outputs into those that the targets are about.
    """
    if len(inputs) != len(targets) or not len(inputs):
        raise InputError(f"There are {len(inputs)} inputs and {len(targets)} labels to train on.")
    frame, parameters = split(model)
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), parameters)
    state = (parameters, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros))
    step = tuned_jit(_step, jax.default_backend(), static_argnames=("prepare", "read"))
    random, size, done = np.random.default_rng(seed), schedule.batch_size, 0
    for _ in range(schedule.epochs):
        order = random.permutation(len(inputs))
        for part in slices(len(order), size):
            rows, real = pad_rows(order[part], size), np.arange(size) < part.stop - part.start
            phase = math.pi * done / schedule.steps(len(inputs)) * schedule.anneal
            rate = np.float32(schedule.learning_rate * (1 + math.cos(phase)) / 2)
            key = random.integers(2**32, size=2, dtype=np.uint32)
            batch = (inputs[rows], targets[rows], real)
            state, loss = step(state, frame, batch, rate, key, prepare=prepare, read=read)
            done += 1
            advance(1)
        if not np.isfinite(loss):
            raise InputError("Training diverged. Lower the learning rate, and check for NaN.")
    return frame(state[0])


def losses(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Each row's loss [n], of the kind that the targets' type calls for."""
    outputs = outputs.reshape(len(outputs), -1)
    if jnp.issubdtype(targets.dtype, jnp.floating):
        return jnp.square(outputs - targets.reshape(outputs.shape)).mean(axis=1)
    if outputs.shape[1] == 1:
        return optax.sigmoid_binary_cross_entropy(outputs[:, 0], targets)
    return optax.softmax_cross_entropy_with_integer_labels(outputs, targets)


def _step(
    state: tuple[Parameters, optax.OptState],
    frame: Frame[Any],
    batch: tuple[jax.Array, jax.Array, jax.Array],
    rate: jax.Array,
    key: jax.Array,
    prepare: Transform | None,
    read: Transform | None,
) -> tuple[tuple[Parameters, optax.OptState], jax.Array]:
    (parameters, adam), (inputs, targets, real) = state, batch
    inputs = inputs / 255 if inputs.dtype == jnp.uint8 else inputs
    inputs = inputs if prepare is None else prepare(inputs)

    def mean_loss(parameters: Parameters) -> jax.Array:
        model = frame(parameters)
        drops = "dropout_key" in inspect.signature(model.__call__).parameters
        options = {"dropout_key": jax.random.wrap_key_data(key)} if drops else {}
        outputs = model(inputs, **options)
        return jnp.mean(losses(outputs if read is None else read(outputs), targets), where=real)

    loss, gradients = jax.value_and_grad(mean_loss)(parameters)
    updates, adam = optax.scale_by_adam().update(gradients, adam)
    return (jax.tree.map(lambda x, u: x - rate * u, parameters, updates), adam), loss
