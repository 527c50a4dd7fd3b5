"""The StyleGAN2 generator: latents to styles to images."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike

from detect_jax.core.errors import InputError
from detect_jax.models.weights import Sampler
from detect_jax.spaces.channels import StyleSpace
from detect_jax.spaces.stylegan2 import ops
from detect_jax.spaces.stylegan2.layers import StyledConv, ToRGB, equalised
from detect_jax.spaces.stylegan2.mapping import Mapping
from detect_jax.spaces.stylegan2.spec import GeneratorSpec, LayerSpec

RESIDUAL_GAIN = math.sqrt(0.5)


class Generator(nnx.Module):
    """A StyleGAN2 generator with fixed noise. `styles` and `synthesize` work in full float32."""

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

    @property
    def space(self) -> StyleSpace:
        return self.spec.space

    @property
    def z_dim(self) -> int:
        return self.spec.z_dim

    def styles(
        self, z: ArrayLike, truncation: float = 0.7, labels: ArrayLike | None = None
    ) -> jax.Array:
        """Latents [n, z_dim] to styles [n, channels].

        Args:
            z: Latents.
            truncation: 1 leaves W as it is and 0 gives its mean.
            labels: For a conditional generator, classes [n] or class weights [n, classes].
                Without them each latent gets a class that follows from its own values.
        """
        z = _as_rows("Latents", z, self.z_dim)
        return _styles(self, z, truncation, self._checked_labels(labels, len(z)))

    def synthesize(self, styles: ArrayLike) -> jax.Array:
        """Styles [n, channels] to images [n, h, w, c], about [-1, 1] and not clipped."""
        return _synthesize(self, _as_rows("Styles", styles, self.space.channels))

    def _layer(self, layer: LayerSpec) -> StyledConv | ToRGB:
        return self.blocks[layer.block][layer.role]

    def _checked_labels(self, labels: ArrayLike | None, count: int) -> jax.Array | None:
        classes = self.spec.classes
        if labels is None:
            return None
        if not classes:
            raise InputError("This generator is not conditional; leave the labels out.")
        labels = jnp.asarray(labels)
        if labels.shape not in ((count,), (count, classes)):
            raise InputError(
                f"Labels have shape {labels.shape}; give [{count}] classes or "
                f"[{count}, {classes}] class weights."
            )
        concrete_classes = labels.ndim == 1 and not isinstance(labels, jax.core.Tracer)
        if concrete_classes and not np.isin(labels, np.arange(classes)).all():
            raise InputError(f"This generator's labels are whole numbers from 0 to {classes - 1}.")
        return labels


def styles_from_w(generator: Generator, w: jax.Array) -> jax.Array:
    """W [n, w_dim], or one W per layer [n, 2 * blocks, w_dim], to styles [n, channels]."""
    styles = [
        generator._layer(layer).affine(w if w.ndim == 2 else w[:, layer.w_index])
        for layer in generator.spec.layers
    ]
    return jnp.concatenate(styles, axis=1)


def synthesis(generator: Generator, styles: jax.Array, key: jax.Array | None = None) -> jax.Array:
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
            x = (x + residual) * RESIDUAL_GAIN
    assert image is not None
    return image


def to_unit_range(images: jax.Array) -> jax.Array:
    """Generator output to the [0, 1] that systems take."""
    return (jnp.clip(images, -1, 1) + 1) / 2


def _as_rows(what: str, values: ArrayLike, width: int) -> jax.Array:
    if np.ndim(values) != 2 or np.shape(values)[1] != width:
        raise InputError(
            f"{what} have shape {np.shape(values)}; this generator takes [n, {width}]."
        )
    return jnp.asarray(values, jnp.float32)


@jax.jit
def _styles(
    generator: Generator, z: jax.Array, truncation: float, labels: jax.Array | None
) -> jax.Array:
    if labels is None and generator.spec.classes:
        # A float's low bits are uniform, and as good as independent of its value.
        bits = jax.lax.bitcast_convert_type(z, jnp.uint32).sum(axis=1)
        labels = bits % generator.spec.classes
    with jax.default_matmul_precision("highest"):
        mean = generator.mapping.w_mean[...]
        return styles_from_w(generator, mean + truncation * (generator.mapping(z, labels) - mean))


@jax.jit
def _synthesize(generator: Generator, styles: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return synthesis(generator, styles)
