"""Deep SVDD: valid images map into a sphere. Ruff et al. (2018), Deep One-Class Classification."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.core.batches import images_per_batch, map_in_batches
from detect_jax.models.layers import Affine, convolve, initial_kernel
from detect_jax.training.arrays import minimise
from detect_jax.validators.base import FitOptions, own_score

TITLE = "Deep SVDD"
_LEAST_COORDINATE = 0.1  # a centre at zero is reached by zero weights


@dataclasses.dataclass(frozen=True)
class Spec:
    shape: tuple[int, ...]
    filters: int = 8
    outputs: int = 32


class Scorer(nnx.Module):
    """It has no biases: with them, it could map every image to the centre."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        random, (height, width, channels) = np.random.default_rng(0), spec.shape
        self.first = initial_kernel((5, 5, channels, spec.filters), random)
        self.second = initial_kernel((5, 5, spec.filters, spec.filters), random)
        cells = math.ceil(height / 4) * math.ceil(width / 4)
        self.head = initial_kernel((cells * spec.filters, spec.outputs), random)
        self.centre = nnx.BatchStat(jax.device_put(np.zeros(spec.outputs, np.float32)))

    def embed(self, x: jax.Array) -> jax.Array:
        for kernel in (self.first, self.second):
            x = jax.nn.leaky_relu(convolve(x, kernel[...], 2), 0.1)
        return x.reshape(len(x), -1) @ self.head[...]

    def __call__(self, images: jax.Array) -> jax.Array:
        """The squared distance to the centre."""
        return jnp.square(self.embed(images) - self.centre[...]).sum(axis=1)


class _Autoencoder(nnx.Module):
    def __init__(self, encoder: Scorer) -> None:
        random, spec = np.random.default_rng(1), encoder.spec
        self.encoder = encoder
        self.expand = Affine(spec.outputs, 4 * spec.outputs, random)
        self.draw = Affine(4 * spec.outputs, math.prod(spec.shape), random)


def fit(images: np.ndarray, options: FitOptions) -> Scorer:
    """As published, the network starts as an autoencoder's, and its mean output is the centre."""
    start = _Autoencoder(Scorer(Spec(images.shape[1:], options.width or Spec.filters)))
    train = functools.partial(minimise, epochs=options.epochs or 150, weight_decay=1e-3)
    states = [options.state_path and options.state_path / part for part in ("start", "sphere")]
    scorer = train(start, _rebuilding, images, "an autoencoder", states[0]).encoder
    size = images_per_batch(images.shape[1:])
    centre = map_in_batches(lambda batch: _embed(scorer, batch), size, images).mean(axis=0)
    away = np.copysign(np.maximum(np.abs(centre), _LEAST_COORDINATE), centre)
    scorer.centre[...] = jax.device_put(away)
    return train(scorer, own_score, images, TITLE, states[1])


@jax.jit
def _embed(scorer: Scorer, images: jax.Array) -> jax.Array:
    return scorer.embed(images / 255)


def _rebuilding(network: _Autoencoder, images: jax.Array, key: jax.Array) -> jax.Array:
    drawn = network.draw(jax.nn.leaky_relu(network.expand(network.encoder.embed(images))))
    return jnp.square(jax.nn.sigmoid(drawn) - images.reshape(len(images), -1)).sum(axis=1)
