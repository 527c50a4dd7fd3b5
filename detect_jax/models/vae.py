"""A variational autoencoder with one hidden layer each way (Kingma and Welling, 2014)."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.models.layers import Affine

_LEAST_SPREAD = 0.02  # without a floor, a pixel that never varies has infinite density


@dataclasses.dataclass(frozen=True)
class VaeSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    shape: tuple[int, ...]
    hidden: int
    latent: int
    gaussian: bool = False  # whether each pixel is a Gaussian of learned spread, or a Bernoulli


class Vae(nnx.Module):
    def __init__(self, spec: VaeSpec) -> None:
        self.spec = spec
        random, pixels = np.random.default_rng(0), math.prod(spec.shape)
        self.read = Affine(pixels, spec.hidden, random)
        self.posterior = Affine(spec.hidden, 2 * spec.latent, random, gain=0.3)
        self.expand = Affine(spec.latent, spec.hidden, random)
        self.draw = Affine(spec.hidden, (1 + spec.gaussian) * pixels, random, gain=0.3)

    def encode(self, images: jax.Array) -> tuple[jax.Array, jax.Array]:
        """[n, h, w, c] in [0, 1] to the posterior's mean and log-variance, both [n, latent]."""
        hidden = jax.nn.relu(self.read(images.reshape(len(images), -1)))
        mean, log_variance = jnp.split(self.posterior(hidden), 2, axis=-1)
        return mean, jnp.clip(log_variance, -12, 6)

    def decode(self, latents: jax.Array) -> jax.Array:
        """[n, latent] to the expected images [n, h, w, c]."""
        logits = self._drawn(latents)[:, : math.prod(self.spec.shape)]
        return jax.nn.sigmoid(logits).reshape(-1, *self.spec.shape)

    def log_density(self, images: jax.Array, latents: jax.Array) -> jax.Array:
        """log p(image | latent), for images [n, h, w, c] and latents [..., n, latent]."""
        pixels, drawn = images.reshape(len(images), -1), self._drawn(latents)
        if not self.spec.gaussian:
            return (pixels * drawn - jax.nn.softplus(drawn)).sum(axis=-1)
        logits, raw_spread = jnp.split(drawn, 2, axis=-1)
        spread = _LEAST_SPREAD + jax.nn.sigmoid(raw_spread - 1)
        return jax.scipy.stats.norm.logpdf(pixels, jax.nn.sigmoid(logits), spread).sum(axis=-1)

    def _drawn(self, latents: jax.Array) -> jax.Array:
        return self.draw(jax.nn.relu(self.expand(latents)))


def negative_elbo(vae: Vae, images: jax.Array, key: jax.Array) -> jax.Array:
    mean, log_variance = vae.encode(images)
    latents = mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape)
    divergence = (jnp.exp(log_variance) + mean**2 - 1 - log_variance).sum(axis=1) / 2
    return divergence - vae.log_density(images, latents)
