"""The Vision Transformer (Dosovitskiy et al., 2021), with a class token."""

import dataclasses
import math

import einops
import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.models.layers import HeadedNetwork, Neck

# Beyond this, a gradient's attention maps take gigabytes, so each block is computed again instead.
_MOST_KEPT_TOKENS = 600


@dataclasses.dataclass(frozen=True)
class ViTSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    size: int = 224
    patch: int = 16
    width: int = 768
    depth: int = 12
    heads: int = 12
    mlp: int = 3072
    epsilon: float = 1e-6
    outputs: int = 1000
    hidden: tuple[int, ...] = ()
    image_channels: int = 3


class Layer(nnx.Module):
    def __init__(self, spec: ViTSpec, rngs: nnx.Rngs) -> None:
        self.heads = spec.heads
        self.norm1, self.norm2 = _norm(spec, rngs), _norm(spec, rngs)
        self.query, self.key, self.value, self.mix = (
            nnx.Linear(spec.width, spec.width, rngs=rngs) for _ in range(4)
        )
        self.expand = nnx.Linear(spec.width, spec.mlp, rngs=rngs)
        self.contract = nnx.Linear(spec.mlp, spec.width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        """Tokens [n, tokens, width]."""
        normed = self.norm1(x)
        query, key, value = (
            einops.rearrange(project(normed), "n t (h d) -> n h t d", h=self.heads)
            for project in (self.query, self.key, self.value)
        )
        attention = jax.nn.softmax(query / math.sqrt(query.shape[-1]) @ key.mT)
        x += self.mix(einops.rearrange(attention @ value, "n h t d -> n t (h d)"))
        return x + self.contract(jax.nn.gelu(self.expand(self.norm2(x)), approximate=False))


class ViT(HeadedNetwork):
    def __init__(self, spec: ViTSpec, rngs: nnx.Rngs) -> None:
        self.spec = spec
        self.embed = nnx.Linear(spec.patch**2 * spec.image_channels, spec.width, rngs=rngs)
        self.token = nnx.Param(jnp.zeros(spec.width))
        self.positions = nnx.Param(jnp.zeros(((spec.size // spec.patch) ** 2 + 1, spec.width)))
        self.blocks = nnx.List([Layer(spec, rngs) for _ in range(spec.depth)])
        self.norm = _norm(spec, rngs)
        self.neck = Neck(spec.width, spec.hidden, rngs)
        self.head = nnx.Linear(self.neck.outputs, spec.outputs, rngs=rngs)

    def activations(self, images: jax.Array) -> dict[str, jax.Array]:
        side = self.spec.patch
        x = self.embed(
            einops.rearrange(images, "n (h y) (w x) c -> n (h w) (y x c)", y=side, x=side)
        )
        token = jnp.broadcast_to(self.token[...], (len(x), 1, self.spec.width))
        x, found = jnp.concatenate([token, x], axis=1) + self.positions[...], {}
        run = jax.checkpoint(Layer.__call__) if x.shape[1] > _MOST_KEPT_TOKENS else Layer.__call__
        for index, block in enumerate(self.blocks, start=1):
            x = found[f"block{index}"] = run(block, x)
        return {**found, "features": self.neck(self.norm(x[:, 0]))}


def _norm(spec: ViTSpec, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(spec.width, epsilon=spec.epsilon, use_fast_variance=False, rngs=rngs)
