"""StyleGAN2's losses and regularisers (Karras et al., 2020), as functions of plain callables."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

Network = Callable[[jax.Array], jax.Array]


def generator_loss(fake_logits: jax.Array) -> jax.Array:
    """The non-saturating loss, -log D(G(z))."""
    return jax.nn.softplus(-fake_logits).mean()


def discriminator_loss(real_logits: jax.Array, fake_logits: jax.Array) -> jax.Array:
    return jax.nn.softplus(-real_logits).mean() + jax.nn.softplus(fake_logits).mean()


def r1_penalty(discriminate: Network, reals: jax.Array) -> jax.Array:
    """Half the mean squared norm of the logit's gradient by a real image."""
    gradients = jax.grad(lambda images: discriminate(images).sum())(reals)
    return jnp.square(gradients).sum(axis=(1, 2, 3)).mean() / 2


def path_lengths(key: jax.Array, synthesize: Network, ws: jax.Array) -> jax.Array:
    """[n]: how far a random direction in image space moves W [n, layers, w_dim] (their Eq. 4)."""
    images, pull_back = jax.vjp(synthesize, ws)
    direction = jax.random.normal(key, images.shape) / math.sqrt(math.prod(images.shape[1:3]))
    (gradients,) = pull_back(direction)
    return jnp.sqrt(jnp.square(gradients).sum(axis=2).mean(axis=1) + 1e-12)


def mixed_styles(
    key: jax.Array, w: jax.Array, other: jax.Array, layers: int, p: float
) -> jax.Array:
    """[n, layers, w_dim]: with chance p, a row switches from `w` to `other` at a random layer."""
    mix_key, layer_key = jax.random.split(key)
    switch = jax.random.randint(layer_key, (len(w), 1), 1, layers)
    switch = jnp.where(jax.random.bernoulli(mix_key, p, (len(w), 1)), switch, layers)
    return jnp.where((jnp.arange(layers) < switch)[..., None], w[:, None], other[:, None])
