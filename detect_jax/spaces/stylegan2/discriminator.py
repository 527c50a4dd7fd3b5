"""The StyleGAN2 discriminator, with a projection for class labels."""

import dataclasses
import math

import einops
import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.models.weights import Sampler
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.layers import Dense, equalised
from detect_jax.spaces.stylegan2.ops import RESIDUAL_GAIN


@dataclasses.dataclass(frozen=True)
class DiscriminatorSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    widths: tuple[int, ...]  # feature channels at each resolution, from 4 px up
    image_channels: int = 3
    residual: bool = True
    clamp: float | None = None
    classes: int = 0
    projection_dim: int = 1
    mapping_depth: int = 0
    mapping_lr: float = 0.01
    group_size: int = 4  # images that share a minibatch standard deviation
    deviation_channels: int = 1
    final_shape: tuple[int, int] = (4, 4)


class Conv(nnx.Module):
    def __init__(self, size: int, inputs: int, outputs: int, normal: Sampler) -> None:
        self.kernel = nnx.Param(normal((size, size, inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: jax.Array, limit: float | None, *, halve: bool = False) -> jax.Array:
        x = (ops.convolve_down if halve else ops.convolve)(x, equalised(self.kernel))
        return ops.activate(x + self.bias[...], limit)


class Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, spec: DiscriminatorSpec, normal: Sampler) -> None:
        self.spec = spec
        self.conv0 = Conv(3, inputs, inputs, normal)
        self.conv1 = Conv(3, inputs, outputs, normal)
        if spec.residual:
            self.shortcut = nnx.Param(normal((inputs, outputs)))

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.conv1(self.conv0(x, self.spec.clamp), self.spec.clamp, halve=True)
        if not self.spec.residual:
            return y
        return (y + ops.downsample(x) @ equalised(self.shortcut)) * RESIDUAL_GAIN


class Discriminator(nnx.Module):
    def __init__(self, spec: DiscriminatorSpec, normal: Sampler) -> None:
        self.spec = spec
        widths, dim = spec.widths, spec.projection_dim
        self.from_rgb = Conv(1, spec.image_channels, widths[-1], normal)
        self.blocks = nnx.Dict(
            {
                f"b{4 << level}": Block(widths[level], widths[level - 1], spec, normal)
                for level in range(1, len(widths))
            }
        )
        self.conv = Conv(3, widths[0] + spec.deviation_channels, widths[0], normal)
        self.hidden = Dense(widths[0] * math.prod(spec.final_shape), widths[0], normal)
        self.out = Dense(widths[0], dim, normal)
        if spec.classes:
            self.embed = Dense(spec.classes, dim, normal)
            self.mapping = nnx.List(
                [Dense(dim, dim, normal, lr=spec.mapping_lr) for _ in range(spec.mapping_depth)]
            )

    def __call__(self, images: jax.Array, labels: jax.Array | None = None) -> jax.Array:
        """Images [n, h, w, c] in [-1, 1] and classes [n] to logits [n], positive for real."""
        spec = self.spec
        x = self.from_rgb(images, spec.clamp)
        for level in range(len(spec.widths) - 1, 0, -1):
            x = self.blocks[f"b{4 << level}"](x)
        if spec.deviation_channels:
            x = _with_group_deviation(x, spec.group_size, spec.deviation_channels)
        x = einops.rearrange(self.conv(x, spec.clamp), "n h w c -> n (c h w)")
        x = self.out(ops.activate(self.hidden(x)))
        if labels is None or not spec.classes:
            return x[:, 0]
        direction = ops.normalise(self.embed(jax.nn.one_hot(labels, spec.classes)))
        for layer in self.mapping:
            direction = ops.activate(layer(direction))
        return jnp.sum(x * direction, axis=1) / math.sqrt(spec.projection_dim)


def _with_group_deviation(x: jax.Array, group_size: int, channels: int) -> jax.Array:
    """Appends how much each group of images varies, which exposes a collapsed generator."""
    size = math.gcd(group_size, len(x))
    groups = einops.rearrange(x, "(g n) h w (f c) -> g n h w f c", g=size, f=channels)
    deviation = jnp.sqrt(groups.var(axis=0) + 1e-8).mean(axis=(1, 2, 4))
    planes = einops.repeat(deviation, "n f -> (g n) h w f", g=size, h=x.shape[1], w=x.shape[2])
    return jnp.concatenate([x, planes], axis=-1)
