"""The training loop of every network but the GAN."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from flax import nnx

from detect_jax.core.errors import InputError
from detect_jax.core.jit import tuned_jit
from detect_jax.core.progress import ignore_progress, progress_bar
from detect_jax.models.weights import Module
from detect_jax.training.state import Frozen, History, Parameters, restore_state, save_state, split

# A network and a batch, to a scalar. Equal losses share one compiled step.
Loss = Callable[[Any, Any], jax.Array]

_SECONDS_BETWEEN_SAVES = 20.0


class Hyperparameters(NamedTuple):
    """AdamW. `schedule` maps the share of the steps done to a factor on the learning rate."""

    epochs: int
    batch_size: int = 64
    learning_rate: float = 0.001
    schedule: Callable[[float], float] = lambda done: 1.0
    weight_decay: float = 0.0
    max_norm: float | None = None  # of the gradients
    patience: int = 0  # stop after this many epochs without a better validation loss; 0 never


class TrainState(NamedTuple):
    """The field names are stored in checkpoints."""

    parameters: Parameters
    adam: optax.OptState
    best: Parameters | None


def cosine_decay(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def train(
    model: Module,
    loss: Loss,
    batches: Callable[[range], Iterable[Any]],
    examples: int,
    settings: Hyperparameters,
    *,
    if_diverged: str,
    title: str | None = None,
    trained: Any = nnx.Param,
    state_path: Path | None = None,
    validate: Callable[[Module], dict[str, float]] | None = None,
    on_best: Callable[[Module], None] = lambda model: None,
    replicate: Callable[[Any], Any] = lambda tree: tree,
    tuned: bool = False,
) -> tuple[Module, History]:
    """Returns a trained copy of `model`, and a row for each epoch.

    Args:
        batches: Gives a batch for each of one epoch's step numbers.
        if_diverged: The message for a loss that is not finite.
        title: Of the progress bar, if there is to be one.
        trained: An NNX filter for the weights that change.
        state_path: Where a killed or extended run resumes from.
        validate: Scores each epoch's model. The one with the lowest `loss` is returned.
        replicate: Puts the weights on the devices that the batches are on.
        tuned: Whether to compile with the options of `tuned_jit`.
    """
    frozen, start = split(model, trained)
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), start)
    adam = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    fresh = TrainState(start, adam, start if validate else None)
    state, history = restore_state(state_path, fresh)
    frozen, state = replicate((frozen, state))
    step = tuned_jit(_update, jax.default_backend(), static_argnums=(0, 1)) if tuned else _step
    per_epoch, saved_at = math.ceil(examples / settings.batch_size), time.monotonic()
    total, max_norm, decay = settings.epochs * per_epoch, settings.max_norm, settings.weight_decay
    bar = title and progress_bar(title, total, len(history) * per_epoch)
    with bar or contextlib.nullcontext(ignore_progress) as advance:
        while len(history) < settings.epochs and not _is_stale(history, settings.patience):
            numbers = range(len(history) * per_epoch, (len(history) + 1) * per_epoch)
            losses: list[Any] = []
            for number, batch in zip(numbers, batches(numbers), strict=True):
                rate = settings.learning_rate * settings.schedule(number / total)
                state, value = step(loss, max_norm, frozen, state, batch, rate, decay)
                # Waiting for the step before keeps the host just one step ahead of the device.
                losses[-1:] = [*map(float, losses[-1:]), value]
                advance(1)
            if not math.isfinite(mean := float(np.mean([*map(float, losses)]))):
                raise InputError(if_diverged)
            scores = validate(frozen(state.parameters)) if validate else {}
            history.append({"epoch": len(history) + 1, "training_loss": mean, **scores})
            if validate and best_epoch(history) is history[-1]:
                state = state._replace(best=state.parameters)
                on_best(frozen(state.parameters))
            if state_path and (validate or time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES):
                save_state(state_path, state, history)
                saved_at = time.monotonic()
    return frozen(state.best or state.parameters), history


def best_epoch(history: History) -> dict[str, Any]:
    return min(history, key=lambda row: row["loss"])


def _is_stale(history: History, patience: int) -> bool:
    return bool(history and patience) and len(history) - best_epoch(history)["epoch"] >= patience


def _update(
    loss: Loss,
    max_norm: float | None,
    frozen: Frozen[Any],
    state: TrainState,
    batch: Any,
    rate: float,
    decay: float,
) -> tuple[TrainState, jax.Array]:
    value, gradients = jax.value_and_grad(lambda x: loss(frozen(x), batch))(state.parameters)
    if max_norm:
        gradients, _ = optax.clip_by_global_norm(max_norm).update(gradients, optax.EmptyState())
    updates, adam = optax.scale_by_adam().update(gradients, state.adam)
    parameters = jax.tree.map(lambda x, u: x - rate * (u + decay * x), state.parameters, updates)
    return state._replace(parameters=parameters, adam=adam), value


_step = jax.jit(_update, static_argnums=(0, 1))
