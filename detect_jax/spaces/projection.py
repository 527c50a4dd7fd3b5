"""Finds the styles at which a generator draws given images, a batch at a time."""

from typing import NamedTuple

import einops
import jax
import jax.numpy as jnp
import numpy as np
import optax

from detect_jax.core.batches import images_per_batch, pad_rows
from detect_jax.core.jit import tuned_jit
from detect_jax.spaces.base import Renderer
from detect_jax.spaces.generator import Generator, LatentSpace, styles_from_w

_STATISTICS_SEEDS = 1024
_LEARNING_RATE = 0.15
# Far from the latents that it was trained on, a channel no longer means what it does for a seed.
_SHARED_PENALTY, _LAYER_PENALTY = 2e-4, 2e-3


class _Latents(NamedTuple):
    """Both in W's standard deviations."""

    shared: jax.Array  # [n, 1, w_dim]
    by_layer: jax.Array  # [n, layers, w_dim]


class _Model(NamedTuple):
    generator: Generator
    renderer: Renderer
    mean: jax.Array
    deviation: jax.Array


class Projector:
    """Adam in W+, on the squared error over an image pyramid. The noise stays fixed."""

    def __init__(self, space: LatentSpace, steps: int) -> None:
        generator, spec, platform = space.generator, space.generator.spec, jax.default_backend()
        random = np.random.default_rng(0)
        z = random.standard_normal((_STATISTICS_SEEDS, spec.z_dim), np.float32)
        labels = random.integers(spec.classes, size=len(z)) if spec.classes else None
        w = jax.jit(lambda generator: generator.mapping(z, labels))(generator)
        renderer = space.renderer(platform, fast=True)
        self._model = _Model(generator, renderer, w.mean(axis=0), w.std(axis=0))
        self._step, self._steps = tuned_jit(_step, platform), steps
        self.batch = images_per_batch(spec.image_shape, most=16)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Up to `batch` images [n, h, w, c] in [0, 1] to styles [n, channels]."""
        layers = self._model.generator.space.by_channel("w_index").max() + 1
        width = len(self._model.mean)
        latents = _Latents(*(jnp.zeros((self.batch, n, width), "f") for n in (1, layers)))
        adam, targets = optax.scale_by_adam().init(latents), pad_rows(images, self.batch)
        for rate in _LEARNING_RATE * (1 + np.cos(np.linspace(0, np.pi, self._steps + 1))) / 2:
            latents, adam, styles = self._step(
                self._model, latents, adam, targets, np.float32(rate)
            )
        return np.asarray(styles)[: len(images)]


def _step(
    model: _Model, latents: _Latents, adam: optax.OptState, targets: jax.Array, rate: jax.Array
) -> tuple[_Latents, optax.OptState, jax.Array]:
    def loss(latents: _Latents) -> tuple[jax.Array, jax.Array]:
        w = model.mean + model.deviation * (latents.shared + latents.by_layer)
        styles = styles_from_w(model.generator, w)
        error = (model.renderer.synthesize(styles, jnp.float32) + 1) / 2 - targets
        total = _SHARED_PENALTY * _size(latents.shared) + _LAYER_PENALTY * _size(latents.by_layer)
        total += _size(error)
        while min(error.shape[1:3]) > 8:
            error = einops.reduce(error, "n (h 2) (w 2) c -> n h w c", "mean")
            total += _size(error)
        return total, styles

    gradients, styles = jax.grad(loss, has_aux=True)(latents)
    updates, adam = optax.scale_by_adam().update(gradients, adam)
    return jax.tree.map(lambda x, u: x - rate * u, latents, updates), adam, styles


def _size(x: jax.Array) -> jax.Array:
    """Mean squares, summed over the batch so that no image's step depends on the others."""
    return jnp.mean(x**2) * len(x)
