"""PixelCNN++ (Salimans et al., 2017): each pixel's distribution, given the pixels before it.

Two streams run side by side. At any position, `above` has seen only earlier rows, and `before`
also the earlier pixels of the same row. Every layer keeps that true.
"""

import dataclasses

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from detect_jax.models.layers import Affine

Streams = tuple[jax.Array, jax.Array]
_ABOVE, _BEFORE = 3, 2  # the widths of the streams' windows; both are two rows high


@dataclasses.dataclass(frozen=True)
class PixelCnnSpec:
    """The field names are stored in checkpoints: add to them, never rename them."""

    shape: tuple[int, ...]
    blocks: int = 4
    filters: int = 60
    mixtures: int = 3

    @property
    def levels(self) -> int:
        return 3 if min(self.shape[:2]) >= 16 else 1


class _Window(nnx.Module):
    """A convolution over this row and the last, from one column to the left.

    It is a matrix product over shifted copies, whose gradients are fast on a CPU.
    """

    def __init__(
        self, inputs: int, outputs: int, width: int, random: np.random.Generator, gain: float = 1.0
    ) -> None:
        self.width, self.mix = width, Affine(2 * width * inputs, outputs, random, gain)

    def __call__(self, x: jax.Array, stride: int = 1) -> jax.Array:
        _, height, width, _ = x.shape
        x = jnp.pad(x, ((0, 0), (1, 0), (1, 1), (0, 0)))
        shifts = [(y, k) for y in range(2) for k in range(self.width)]
        copies = [x[:, y : y + height : stride, k : k + width : stride] for y, k in shifts]
        return self.mix(jnp.concatenate(copies, axis=-1))


def _both_signs(x: jax.Array) -> jax.Array:
    return jax.nn.elu(jnp.concatenate([x, -x], axis=-1))


class _Gated(nnx.Module):
    def __init__(self, filters: int, width: int, sides: int, random: np.random.Generator) -> None:
        self.first = _Window(2 * filters, filters, width, random)
        self.side = Affine(2 * sides * filters, filters, random) if sides else None
        self.second = _Window(2 * filters, 2 * filters, width, random, gain=0.3)

    def __call__(self, x: jax.Array, *sides: jax.Array) -> jax.Array:
        hidden = self.first(_both_signs(x))
        if self.side is not None:
            hidden += self.side(_both_signs(jnp.concatenate(sides, axis=-1)))
        value, gate = jnp.split(self.second(_both_signs(hidden)), 2, axis=-1)
        return x + value * jax.nn.sigmoid(gate)


class _Block(nnx.Module):
    def __init__(self, filters: int, skips: int, random: np.random.Generator) -> None:
        self.above = _Gated(filters, _ABOVE, skips, random)
        self.before = _Gated(filters, _BEFORE, 1 + skips, random)

    def __call__(self, streams: Streams, skip: tuple[jax.Array, ...] = ()) -> Streams:
        above = self.above(streams[0], *skip[:1])
        return above, self.before(streams[1], above, *skip[1:])


class PixelCnn(nnx.Module):
    def __init__(self, spec: PixelCnnSpec) -> None:
        self.spec = spec
        random, filters, changes = np.random.default_rng(0), spec.filters, spec.levels - 1
        inputs = spec.shape[2] + 1
        self.rows = _Window(inputs, 2 * filters, _ABOVE, random)
        self.left = _Window(inputs, filters, _BEFORE, random)
        down, up = spec.levels * spec.blocks, spec.levels * spec.blocks + changes
        self.down = nnx.List([_Block(filters, 0, random) for _ in range(down)])
        self.up = nnx.List([_Block(filters, 1, random) for _ in range(up)])
        widths = (_ABOVE, _BEFORE) * changes
        self.halve = nnx.List([_Window(filters, filters, width, random) for width in widths])
        self.double = nnx.List([Affine(filters, 4 * filters, random) for _ in widths])
        # Per component: a weight, then means and scales, then how G and B follow earlier channels.
        self.head = Affine(filters, spec.mixtures * (10 if inputs == 4 else 3), random, gain=0.1)

    def __call__(self, x: jax.Array) -> jax.Array:
        """Images [n, h, w, c] in [-1, 1] to mixtures [n, h, w, components, 3 or 10]."""
        spec, (_, height, width, _) = self.spec, x.shape
        cell = 2 ** (spec.levels - 1)
        x = jnp.concatenate([x, jnp.ones_like(x[..., :1])], axis=-1)  # tells padding from grey
        x = jnp.pad(x, ((0, 0), (0, -height % cell), (0, -width % cell), (0, 0)))
        above, before = jnp.split(_shifted(self.rows(x), 1), 2, axis=-1)
        skips = [(above, before + _shifted(self.left(x), 2))]

        down, halve = iter(self.down), iter(self.halve)
        for level in range(spec.levels):
            if level:
                skips.append((next(halve)(skips[-1][0], 2), next(halve)(skips[-1][1], 2)))
            for _ in range(spec.blocks):
                skips.append(next(down)(skips[-1]))

        up, double, streams = iter(self.up), iter(self.double), skips.pop()
        for level in range(spec.levels):
            if level:
                streams = (_spread(next(double)(streams[0])), _spread(next(double)(streams[1])))
            for _ in range(spec.blocks + bool(level)):
                streams = next(up)(streams, skips.pop())
        mixtures = self.head(jax.nn.elu(streams[1][:, :height, :width]))
        return mixtures.reshape(*mixtures.shape[:3], spec.mixtures, -1)


def _shifted(x: jax.Array, axis: int) -> jax.Array:
    padded = jnp.pad(x, [(int(each == axis), 0) for each in range(4)])
    return jax.lax.slice_in_dim(padded, 0, x.shape[axis], axis=axis)


def _spread(x: jax.Array) -> jax.Array:
    return einops.rearrange(x, "n h w (a b c) -> n (h a) (w b) c", a=2, b=2)


def log_probability(x: jax.Array, mixtures: jax.Array) -> jax.Array:
    """Of 8-bit pixels [..., c] in [-1, 1] under discretised logistic mixtures, as [...]."""
    channels, x = x.shape[-1], x[..., None, :]
    weights, mean, log_scale, follows = jnp.split(mixtures, [1, 1 + channels, 1 + 2 * channels], -1)
    if channels == 3:
        pulls = jnp.tanh(follows) * x[..., np.array([0, 0, 1])]
        red = jnp.zeros_like(pulls[..., 0])
        mean += jnp.stack([red, pulls[..., 0], pulls[..., 1] + pulls[..., 2]], axis=-1)
    sharpness = jnp.exp(-jnp.clip(log_scale, -7, 7))
    below = jax.nn.log_sigmoid((x + 1 / 255 - mean) * sharpness)
    above = jax.nn.log_sigmoid((mean - x + 1 / 255) * sharpness)
    # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which never cancels.
    inside = below + above + jnp.log(-jnp.expm1(-2 / 255 * sharpness))
    per_channel = jnp.where(x < -0.999, below, jnp.where(x > 0.999, above, inside))
    components = jax.nn.log_softmax(weights[..., 0]) + per_channel.sum(axis=-1)
    return jax.nn.logsumexp(components, axis=-1)
