"""The StyleGAN2 generator: latents to styles to images."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx

from detect_jax.models.weights import Sampler, weights_of
from detect_jax.spaces.base import Renderer
from detect_jax.spaces.generator import Generator
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.incremental import IncrementalRenderer
from detect_jax.spaces.stylegan2.layers import StyledConv, ToRGB, equalised
from detect_jax.spaces.stylegan2.mapping import Mapping
from detect_jax.spaces.stylegan2.network import build_network
from detect_jax.spaces.stylegan2.spec import GeneratorSpec


class StyleGAN2(Generator):
    """Karras et al. (2020), https://arxiv.org/abs/1912.04958."""

    def __init__(self, spec: GeneratorSpec, normal: Sampler) -> None:
        self.spec = spec
        self.mapping = Mapping(spec, normal)
        self.constant = nnx.Param(normal((*spec.constant_shape, spec.widths[0])))
        blocks: dict[str, dict[str, Any]] = {}
        for layer in spec.layers:
            block = blocks.setdefault(layer.block, {})
            build = ToRGB if layer.role == "torgb" else StyledConv
            block[layer.role] = build(layer, spec.w_dim, normal)
            if layer.role == "conv0" and spec.architecture == "resnet":
                block["shortcut"] = nnx.Param(normal((layer.inputs, layer.outputs)))
        self.blocks = nnx.Dict({name: nnx.Dict(block) for name, block in blocks.items()})

    def _affines(self) -> list[Any]:
        return [self.blocks[layer.block][layer.role].affine for layer in self.spec.layers]

    def _synthesis(self, styles: jax.Array) -> jax.Array:
        return synthesis(self, styles)

    def _fast_renderer(self, platform: str) -> Renderer:
        return IncrementalRenderer(build_network(self.spec, weights_of(self), platform))


def synthesis(generator: StyleGAN2, styles: jax.Array, key: jax.Array | None = None) -> jax.Array:
    """`Generator.synthesize` at the caller's precision. A key draws fresh noise, for training."""
    spec = generator.spec
    x = jnp.broadcast_to(generator.constant[...], (len(styles), *generator.constant.shape))
    image = residual = None
    for index, (layer, part) in enumerate(zip(spec.layers, generator.space.slices, strict=True)):
        block = generator.blocks[layer.block]
        if layer.role == "torgb":
            rgb = ops.clamp(block["torgb"](x, styles[:, part]), spec.clamp)
            image = rgb if image is None else ops.upsample(image) + rgb
            continue
        if layer.role == "conv0" and spec.architecture == "resnet":
            residual = ops.upsample(x @ equalised(block["shortcut"]))
        noise_key = None if key is None else jax.random.fold_in(key, index)
        x = ops.activate(block[layer.role](x, styles[:, part], noise_key), spec.clamp)
        if layer.role == "conv1" and residual is not None:
            x = (x + residual) * ops.RESIDUAL_GAIN
    assert image is not None
    return image
