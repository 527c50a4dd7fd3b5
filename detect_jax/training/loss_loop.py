"""Minimises any loss over unlabelled images: what autoencoders and density models need."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from detect_jax.core.errors import InputError
from detect_jax.core.progress import progress_bar
from detect_jax.data.batching import shuffled
from detect_jax.training.state import Frame, Module, Parameters, restore_state, save_state, split

# A network, images [n, h, w, c] in [0, 1] and a random key, to each image's loss [n].
Loss = Callable[[Any, jax.Array, jax.Array], jax.Array]

_SECONDS_BETWEEN_SAVES = 20.0
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam())


class Schedule(NamedTuple):
    epochs: int
    batch_size: int = 128
    learning_rate: float = 1e-3
    weight_decay: float = 0.0


def minimise(
    network: Module,
    loss: Loss,
    images: np.ndarray,
    schedule: Schedule,
    name: str,
    state_path: Path | None = None,
) -> Module:
    """Trains with Adam on uint8 `images`. With a `state_path`, a killed run resumes."""
    frame, parameters = split(network)
    state: Any = (parameters, jax.jit(_ADAM.init)(parameters))
    state, history = restore_state(state_path, state) if state_path else (state, [])
    per_epoch = -(-len(images) // schedule.batch_size)
    total, saved_at = schedule.epochs * per_epoch, time.monotonic()
    with progress_bar(f"Training {name}", total, len(history) * per_epoch) as advance:
        for epoch in range(len(history), schedule.epochs):
            steps = range(epoch * per_epoch, (epoch + 1) * per_epoch)
            order, losses = shuffled(len(images), schedule.batch_size, 0, steps), []
            for step, rows in zip(steps, order, strict=True):
                # Constant, then down to zero over the last quarter.
                rate = schedule.learning_rate * min(4 * (1 - step / total), 1.0)
                state, value = _step(
                    loss, frame, state, images[rows], step, rate, schedule.weight_decay
                )
                losses.append(float(value))
                advance(1)
            if not np.isfinite(losses).all():
                raise InputError(
                    f"Training {name} diverged. Try a smaller network, or more images."
                )
            history.append({"epoch": epoch + 1, "loss": float(np.mean(losses))})
            if state_path and time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                save_state(state_path, state, history)
                saved_at = time.monotonic()
    return frame(state[0])


@functools.partial(jax.jit, static_argnums=0)
def _step(
    loss: Loss,
    frame: Frame[Any],
    state: tuple[Parameters, Any],
    images: jax.Array,
    step: int,
    rate: float,
    decay: float,
) -> tuple[tuple[Parameters, Any], jax.Array]:
    parameters, moments = state
    value, gradient = jax.value_and_grad(
        lambda trained: loss(frame(trained), images / 255, jax.random.key(step)).mean()
    )(parameters)
    moves, moments = _ADAM.update(gradient, moments)
    moved = jax.tree.map(lambda old, move: old - rate * (move + decay * old), parameters, moves)
    return (moved, moments), value
