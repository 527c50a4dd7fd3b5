"""The reference renderer: one whole image per edit."""

import dataclasses

import jax
import jax.numpy as jnp

from detect_jax.spaces.edits import Edits
from detect_jax.spaces.stylegan2.generator import Generator, synthesis


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PlainRenderer:
    generator: Generator

    def synthesize(self, styles: jax.Array, dtype: jnp.dtype) -> jax.Array:
        return synthesis(self.generator, styles)

    def remember(self, styles: jax.Array) -> jax.Array:
        return styles

    def edit(self, styles: jax.Array, edits: Edits, dtype: jnp.dtype) -> jax.Array:
        moves = jax.nn.one_hot(edits.channel, styles.shape[1]) * edits.delta[:, None]
        return synthesis(self.generator, styles[edits.seed] + moves)
