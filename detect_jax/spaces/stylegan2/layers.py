"""Layers with an equalised learning rate: weights are stored at unit scale and scaled in use."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax

from detect_jax.models.weights import Sampler
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.spec import LayerSpec

DEMODULATION_EPSILON = 1e-8


class Buffer(nnx.Variable):
    """State that is stored but not trained."""


def equalised(kernel: nnx.Param) -> jax.Array:
    """A [..., in, out] kernel divided by the root of its fan-in."""
    value = kernel[...]
    return value / math.sqrt(math.prod(value.shape[:-1]))


class Dense(nnx.Module):
    def __init__(
        self, inputs: int, outputs: int, normal: Sampler, *, lr: float = 1.0, bias: float = 0.0
    ) -> None:
        self.kernel = nnx.Param(normal((inputs, outputs)) / lr)
        self.bias = nnx.Param(jnp.full((outputs,), bias / lr, jnp.float32))
        self.lr = lr

    def __call__(self, x: jax.Array) -> jax.Array:
        return (x @ equalised(self.kernel) + self.bias[...]) * self.lr


class StyledConv(nnx.Module):
    """A modulated, demodulated 3x3 convolution with noise."""

    def __init__(self, spec: LayerSpec, w_dim: int, normal: Sampler) -> None:
        self.affine = Dense(w_dim, spec.inputs, normal, bias=1.0)
        self.kernel = nnx.Param(normal((3, 3, spec.inputs, spec.outputs)))
        self.bias = nnx.Param(jnp.zeros(spec.outputs))
        self.noise_strength = nnx.Param(jnp.zeros(()))
        self.noise = Buffer(normal(spec.shape))
        self.doubles = spec.role == "conv0"

    def __call__(self, x: jax.Array, style: jax.Array, key: jax.Array | None) -> jax.Array:
        """[n, h, w, in] and [n, in] to the pre-activation. A key draws fresh noise."""
        kernel = self.kernel[...]
        # Scaling activations, not kernels, lets the whole batch share one convolution.
        x = (ops.convolve_up if self.doubles else ops.convolve)(x * style[:, None, None], kernel)
        energy = style**2 @ jnp.sum(kernel**2, axis=(0, 1))
        x = x * lax.rsqrt(energy + DEMODULATION_EPSILON)[:, None, None]
        noise = self.noise[...] if key is None else jax.random.normal(key, x.shape[:3])
        return x + noise[..., None] * self.noise_strength[...] + self.bias[...]


class ToRGB(nnx.Module):
    """A modulated 1x1 convolution to image channels, without demodulation."""

    def __init__(self, spec: LayerSpec, w_dim: int, normal: Sampler) -> None:
        self.affine = Dense(w_dim, spec.inputs, normal, bias=1.0)
        self.kernel = nnx.Param(normal((spec.inputs, spec.outputs)))
        self.bias = nnx.Param(jnp.zeros(spec.outputs))

    def __call__(self, x: jax.Array, style: jax.Array) -> jax.Array:
        return (x * style[:, None, None]) @ equalised(self.kernel) + self.bias[...]
