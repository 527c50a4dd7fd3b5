"""The mapping network, from a latent and a label to W."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.models.weights import Sampler
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.layers import Buffer, Dense
from detect_jax.spaces.stylegan2.spec import GeneratorSpec


class Mapping(nnx.Module):
    def __init__(self, spec: GeneratorSpec, normal: Sampler) -> None:
        self.spec = spec
        if spec.classes:
            self.embed = Dense(spec.classes, spec.embedding_dim, normal)
        sizes = itertools.pairwise((spec.z_dim + spec.embedding_dim, *spec.mapping_widths))
        self.layers = nnx.List([Dense(a, b, normal, lr=spec.mapping_lr) for a, b in sizes])
        self.w_mean = Buffer(jnp.zeros(spec.w_dim))

    def __call__(self, z: jax.Array, labels: jax.Array | None) -> jax.Array:
        """[n, z_dim] and, if conditional, classes [n] or class weights [n, classes] to [n, w]."""
        if labels is None or not self.spec.classes:
            x = ops.normalise(z)
        else:
            weights = jax.nn.one_hot(labels, self.spec.classes) if labels.ndim == 1 else labels
            parts = [z, self.embed(weights)]
            if self.spec.conditioning == "embed":
                x = jnp.concatenate([ops.normalise(part) for part in parts], axis=1)
            else:
                x = ops.normalise(jnp.concatenate(parts, axis=1))
        for layer in self.layers:
            x = ops.activate(layer(x))
        return x
