"""A dense layer whose first weights are drawn on the host, so that building it compiles nothing."""

import jax
import numpy as np
from flax import nnx


class Affine(nnx.Module):
    def __init__(
        self, inputs: int, outputs: int, random: np.random.Generator, gain: float = 1.0
    ) -> None:
        self.kernel = initial_kernel((inputs, outputs), random, gain)
        self.bias = nnx.Param(jax.device_put(np.zeros(outputs, np.float32)))

    def __call__(self, x: jax.Array) -> jax.Array:
        flat = x.reshape(-1, x.shape[-1]) @ self.kernel[...] + self.bias[...]
        return flat.reshape(*x.shape[:-1], -1)


def initial_kernel(
    shape: tuple[int, ...], random: np.random.Generator, gain: float = 1.0
) -> nnx.Param:
    """LeCun's initialisation, for a kernel whose last axis is its outputs."""
    scale = np.float32(gain / np.sqrt(np.prod(shape[:-1])))
    return nnx.Param(jax.device_put(scale * random.standard_normal(shape, np.float32)))
