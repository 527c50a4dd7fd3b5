"""Layers that the classifiers share."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax


class ConvNorm(nnx.Module):
    """A convolution and a batch normalisation whose statistics stay fixed."""

    def __init__(
        self, inputs: int, outputs: int, size: int, stride: int, *, rngs: nnx.Rngs
    ) -> None:
        initialise = nnx.initializers.he_normal()
        self.kernel = nnx.Param(initialise(rngs.params(), (size, size, inputs, outputs)))
        self.scale, self.bias = nnx.Param(jnp.ones(outputs)), nnx.Param(jnp.zeros(outputs))
        self.mean = nnx.BatchStat(jnp.zeros(outputs))
        self.variance = nnx.BatchStat(jnp.ones(outputs))
        self.stride = stride

    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.kernel[...]
        pad = kernel.shape[0] // 2
        x = lax.conv_general_dilated(
            x,
            kernel,
            (self.stride, self.stride),
            ((pad, pad), (pad, pad)),
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        gain = self.scale[...] * lax.rsqrt(self.variance[...] + 1e-5)
        # The barrier keeps the root out of the loop over pixels.
        gain, offset = lax.optimization_barrier((gain, self.bias[...] - self.mean[...] * gain))
        return x * gain + offset
