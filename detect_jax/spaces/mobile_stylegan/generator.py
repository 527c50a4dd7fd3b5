"""The MobileStyleGAN generator: latents to styles to images."""

from typing import Any

import einops
import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.models.layers import convolve_depthwise
from detect_jax.models.weights import Sampler, weights_of
from detect_jax.spaces.base import Renderer
from detect_jax.spaces.generator import Generator
from detect_jax.spaces.mobile_stylegan.incremental import build_renderer
from detect_jax.spaces.mobile_stylegan.kernels import HAAR
from detect_jax.spaces.mobile_stylegan.spec import BANDS, MobileLayer, MobileSpec
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.layers import Buffer
from detect_jax.spaces.stylegan2.mapping import Mapping
from detect_jax.spaces.stylegan2.spec import GeneratorSpec


class Affine(nnx.Module):
    def __init__(self, inputs: int, outputs: int, normal: Sampler) -> None:
        self.kernel = nnx.Param(normal((inputs, outputs)))
        self.bias = nnx.Param(jnp.ones(outputs))

    def __call__(self, w: jax.Array) -> jax.Array:
        return w @ self.kernel[...] + self.bias[...]


class ModulatedLayer(nnx.Module):
    """Demodulation is constant here, so `kernel` holds it, with the scale of the styles."""

    def __init__(self, layer: MobileLayer, w_dim: int, normal: Sampler) -> None:
        self.role, self.separable = layer.role, layer.side > 4 and layer.role.startswith("conv")
        self.affine = Affine(w_dim, layer.inputs, normal)
        if layer.role == "up":
            return
        window = () if self.separable or layer.role == "torgb" else (3, 3)
        self.kernel = nnx.Param(normal((*window, layer.inputs, layer.outputs)))
        self.bias = nnx.Param(jnp.zeros(layer.outputs))
        if self.separable:
            self.depthwise = nnx.Param(normal((3, 3, layer.inputs)))
        if layer.role != "torgb":
            self.noise = Buffer(normal((layer.side, layer.side)))  # times its strength

    def __call__(self, x: jax.Array, style: jax.Array) -> jax.Array:
        """[n, h, w, in] and [n, in] to the next layer's input, or to the image."""
        x = x * style[:, None, None]
        if self.role == "up":
            return inverse_haar(x)
        if self.role == "torgb":
            return inverse_haar(x @ self.kernel[...] + self.bias[...])
        if self.separable:
            x = convolve_depthwise(x, self.depthwise[...][:, :, None], 1) @ self.kernel[...]
        else:
            x = ops.convolve(x, self.kernel[...])
        return jax.nn.leaky_relu(x + self.noise[...][..., None] + self.bias[...], ops.LEAK)


class MobileStyleGAN(Generator):
    """Its mapping network is StyleGAN2's, from which it was distilled."""

    def __init__(self, spec: MobileSpec, normal: Sampler) -> None:
        self.spec = spec
        self.mapping = Mapping(GeneratorSpec(spec.z_dim, spec.mapping_widths, ()), normal)
        self.constant = nnx.Param(normal((4, 4, spec.widths[0])))
        blocks: dict[str, dict[str, Any]] = {}
        for layer in spec.layers:
            built = ModulatedLayer(layer, spec.mapping_widths[-1], normal)
            blocks.setdefault(layer.block, {})[layer.role] = built
        self.blocks = nnx.Dict({name: nnx.Dict(block) for name, block in blocks.items()})

    def _affines(self) -> list[Any]:
        return [self.blocks[layer.block][layer.role].affine for layer in self.spec.layers]

    def _synthesis(self, styles: jax.Array) -> jax.Array:
        x = self.constant[...][None]
        for layer, part in zip(self.spec.layers, self.space.slices, strict=True):
            x = self.blocks[layer.block][layer.role](x, styles[:, part])
        return x

    def _fast_renderer(self, platform: str) -> Renderer:
        return build_renderer(self.spec, weights_of(self), platform)


def inverse_haar(x: jax.Array) -> jax.Array:
    """[n, h, w, 4c] to [n, 2h, 2w, c]. The low bands come first, then each channel's details."""
    low, details = jnp.split(x, [x.shape[-1] // BANDS], axis=-1)
    bands = jnp.concatenate([low[..., None], details.reshape(*low.shape, BANDS - 1)], axis=-1)
    return einops.rearrange(jnp.tensordot(bands, HAAR, 1), "n h w c y x -> n (h y) (w x) c")
